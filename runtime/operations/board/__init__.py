"""Projects, tasks, goals, mail and lessons."""
