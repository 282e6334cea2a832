"""Meetings: where a person decides."""
