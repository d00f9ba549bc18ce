"""The app, how a command finds it, and how it is described to the database."""
