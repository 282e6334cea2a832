"""Meetings, their evidence and their archive."""
