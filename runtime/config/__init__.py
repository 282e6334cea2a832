"""Reading the files that people write: settings, cards, skills and workflows."""
