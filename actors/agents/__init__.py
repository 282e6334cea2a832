"""The one agent loop that every role runs on. Start at `loop`, then read `next_step`."""
