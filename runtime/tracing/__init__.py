"""OpenTelemetry traces. Nothing here is imported unless `tracing.enabled` is set.

A trace has two sources. Its outline (the run, assignments, rounds and waits) is read from the
audit trail, so it outlives a process. What happens within an effect is timed as it runs.
"""
