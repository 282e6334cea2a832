"""Meetings, their evidence and their decision log."""
