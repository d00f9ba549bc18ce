"""The supervisor: the process that claims jobs, watches them run and records their ends. It runs no task code."""
