"""How a command reaches the operations: in its own process, by socket or over HTTP."""
