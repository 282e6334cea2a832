"""One open data directory: its store and kernel, its people, agents and backups."""
