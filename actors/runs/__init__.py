"""Runs: one requirement, from its spec through its branches to a decision.

Start at `manager`. Its rules are in `spec`, `branches` and `outcome`, in the order of a run's
stages. A rule named `on_...` takes one message, changes the `Run` and yields instructions.
"""
