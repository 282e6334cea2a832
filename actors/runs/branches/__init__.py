"""A run's second stage: coders' branches, which are tested, repaired and forked."""
