"""What runs inside the sandbox, in the repository's own Python, to start and observe its tests.

The runner copies this folder beside each test run. So it imports nothing else of Folkmoot's, and
works on Python 3.8.
"""
