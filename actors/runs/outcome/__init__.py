"""A run's last stage: calling a meeting, and carrying out its decisions."""
