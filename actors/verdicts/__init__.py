"""Blind testing: what is run, over which files, and what each side may learn of it."""
