"""The settings of a run, and the profiles of the test runners."""
