"""Explaining and steering jobs, as the command line and the dashboard both do."""
