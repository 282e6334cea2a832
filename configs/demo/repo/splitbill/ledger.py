"""Who has paid what, and who owes what."""

from collections import Counter

from .shares import split_evenly


class Ledger:
    def __init__(self) -> None:
        self._balances: Counter[str] = Counter()

    def add(self, payer: str, cents: int, people: list[str]) -> None:
        self._balances[payer] += cents
        self._balances.subtract(split_evenly(cents, people))

    def balance(self, name: str) -> int:
        """Positive if the others owe this person money."""
        return self._balances[name]
