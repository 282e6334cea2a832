"""The part of a pull request's description that is Folkmoot's, between two markers."""

_START = "<!-- folkmoot:evidence -->"
_END = "<!-- /folkmoot:evidence -->"


def with_evidence(description: str, evidence: str) -> str:
    """Return the description with new evidence. What people wrote around that stays."""
    before, _, rest = description.partition(_START)
    _, _, after = rest.partition(_END)
    unmarked = evidence.replace(_END, "[marker]").strip()  # A block of code may quote it.
    section = f"{_START}\n{unmarked}\n\n{_END}"
    return "\n\n".join(filter(None, [before.strip(), section, after.strip()]))


def without_evidence(description: str) -> str:
    before, _, rest = description.partition(_START)
    return before + rest.partition(_END)[2]
