"""Verifying a change that someone else wrote."""
