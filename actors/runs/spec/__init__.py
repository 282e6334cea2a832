"""A run's first stage: the pm's spec and the tester's blind tests."""
