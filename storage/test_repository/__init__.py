"""The throw-away git repository that tests and agents find around a workspace."""
