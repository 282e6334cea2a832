"""Blind testing: what is run, over which files, and what each side may learn of it.

Start at `effects`, which has the four steps: the baseline, the spec (`specs`), the tester's work
(`vetting`), and the verdict on a branch (`judging`).
"""
