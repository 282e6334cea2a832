"""Between trees and folders on disk: scans, checkouts, workspaces, merges and git."""
