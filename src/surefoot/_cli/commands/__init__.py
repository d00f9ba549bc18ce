"""The commands, which `_cli.main` lists. None imports another: what they share is in `_cli`."""
