"""Everything that decides: the kernel, agents, tools, models, runs and meetings."""
