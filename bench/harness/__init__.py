"""The driver: it starts the adapters, watches them from outside and keeps the results."""
