"""The hosts that a command may reach, and the proxy that holds it to them."""
