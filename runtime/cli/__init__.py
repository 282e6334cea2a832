"""The terminal: the `folkmoot` command."""
