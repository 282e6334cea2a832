"""Goals, and the commander that plans them as tasks."""
