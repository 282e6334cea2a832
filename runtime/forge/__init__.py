"""GitHub and Gitea. Only a command calls them, in its own process and with its user's token."""
