"""People, agents, settings and the upkeep of the store."""
