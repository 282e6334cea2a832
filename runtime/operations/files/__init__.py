"""Snapshots, and the files in them and in a person's folder."""
