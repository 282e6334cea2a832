"""Settings, assembly, the operations layer and the faces on it."""
