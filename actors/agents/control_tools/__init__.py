"""The tools that act on no workspace: plans, reports and the board.

A model reads each tool's docstring as its description.
"""
