"""Tools for development: an embedded PostgreSQL, the reloading worker and the demo."""
