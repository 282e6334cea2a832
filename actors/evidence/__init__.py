"""Evidence that the runtime computes for a meeting, and no agent has a say in."""
