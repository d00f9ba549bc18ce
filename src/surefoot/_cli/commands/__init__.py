"""The commands, which `cli.main` lists. None imports another: what they share is in `cli`."""
