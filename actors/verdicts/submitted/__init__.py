"""Judging a change that someone else wrote, tests and all. Start at `runs`."""
