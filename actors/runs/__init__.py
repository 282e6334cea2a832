"""Runs: one requirement, from its spec through its branches to a decision."""
