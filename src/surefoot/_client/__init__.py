"""Tasks, enqueueing and handles: all that a producer uses."""
