"""Role cards, prompts and the demo: data only."""
