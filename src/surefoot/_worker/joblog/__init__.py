"""How what is logged about jobs, and by them, reaches the app's own logging and its error tracker."""
