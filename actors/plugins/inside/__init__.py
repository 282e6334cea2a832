"""What runs in a plugin's own process. It imports little, so that the process starts quickly."""
