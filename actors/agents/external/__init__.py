"""Coding agents of others' making, which play a role from inside the sandbox."""
