"""Preparing new work: its settings, its cards and its files."""
