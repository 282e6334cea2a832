"""Checking the store, freeing what is unused, and removing files from it."""
