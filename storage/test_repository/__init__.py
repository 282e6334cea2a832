"""The throw-away git repository that tests find around a workspace."""
