"""A task's life: its states, its thread, and what follows from each change."""
