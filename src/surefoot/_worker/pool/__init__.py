"""The runner pool: starting runners, keeping the right number alive, and sharing jobs out between them."""
