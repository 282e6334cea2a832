"""The one agent loop that every role runs on."""
