"""Getting each task to an agent, and watching over the work."""
