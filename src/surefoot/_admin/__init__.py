"""Explaining jobs, and acting on many, as the command line and the dashboard both do."""
