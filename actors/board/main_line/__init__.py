"""A project's main line: its folder as it is now, with the accepted changes that are not there yet.

Everything here runs outside the board's turns. The board's own rules are in `reviews/mainline.py`.
"""
