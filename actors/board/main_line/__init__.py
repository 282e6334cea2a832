"""A project's main line: its folder as it is now, with the accepted changes that are not there yet.

`rules.py` is what the board does in its turns. Everything else runs outside them.
"""
