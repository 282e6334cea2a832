"""Copies of the project's own code among its dependencies, as `pip install .` leaves them.

A copy is of whichever version was installed. A test must not run it in the place of its tree, and
a blind agent must not read it. So a command gets its workspace's version, or nothing.
"""
