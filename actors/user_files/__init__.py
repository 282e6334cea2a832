"""What people ask of their own directories: snapshots, checkouts, tools and `apply`."""
