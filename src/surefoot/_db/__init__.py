"""Connections, the schema, and one typed caller for each SQL function.

The state machine itself is in `sql/`. Every caller here is a coroutine that takes a `Session`: async code awaits it,
and sync code passes a blocking session and drives it with `blocking`.
"""
