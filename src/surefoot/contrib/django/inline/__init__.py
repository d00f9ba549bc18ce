"""Running jobs inside Django's own transactions: for eager mode, and in a `TestCase`."""
