"""What only `serve` runs: metrics, the log and the task file."""
