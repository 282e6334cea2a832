"""Shares out bills between housemates."""
