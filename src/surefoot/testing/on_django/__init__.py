"""Running jobs inside Django's tests. Imported only where Django is."""
