"""External agents: other people's coding agents, which play a role from inside the sandbox."""
