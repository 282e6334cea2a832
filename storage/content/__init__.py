"""What the store holds: file trees, agents' contexts, snapshots and the decision log."""
