"""The board: projects, tasks, dispatch and mail, as one actor.

Start at `actor.py`, whose tables lead from each message to its rule. A rule is a plain function
that changes the records of `records.py` through a `BoardTransaction`.
"""
