"""Real commits as jobs for a run, to measure the verdict on a repository's own history."""
