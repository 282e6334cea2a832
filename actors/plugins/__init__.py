"""Other people's code in the runtime: agents and hooks."""
