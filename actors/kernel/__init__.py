"""A durable actor library. It knows nothing of coding agents."""
