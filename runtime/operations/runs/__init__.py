"""Starting, following and applying runs."""
