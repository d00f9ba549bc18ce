"""Running jobs on the thread of whoever asks: for eager mode, and for a test's `drain()`."""
