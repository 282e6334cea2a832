"""The tools that act on no workspace: plans, reports and the board."""
