"""Dividing an amount between people."""


def split_evenly(cents: int, people: list[str]) -> dict[str, int]:
    """Equal shares. The first people named pay the odd cents."""
    if not people:
        raise ValueError("nobody to split between")
    share, odd = divmod(cents, len(people))
    return {name: share + (place < odd) for place, name in enumerate(people)}
