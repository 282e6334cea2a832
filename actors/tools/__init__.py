"""What agents and people can do in a workspace."""
