"""The text that Folkmoot posts, and the markers by which it finds that text again."""

MAX_POSTED = 60_000  # Characters. GitHub takes 65,536, and people may add to a description.
_START = "<!-- folkmoot:evidence -->"
_END = "<!-- /folkmoot:evidence -->"


def fitted(markdown: str) -> str:
    """Return Markdown that a forge takes, and that holds none of the markers."""
    text = markdown.replace(_START, "").replace(_END, "").strip()
    if len(text) <= MAX_POSTED:
        return text
    # The note goes first, since the cut may fall in a block of code.
    note = f"*This report is cut after {MAX_POSTED:,} characters.*"
    return f"{note}\n\n{text[:MAX_POSTED]}"


def with_evidence(description: str, evidence: str) -> str:
    """Return a pull request's description with new evidence. What people wrote around it stays."""
    before, _, rest = description.partition(_START)
    _, _, after = rest.partition(_END)
    section = f"{_START}\n{fitted(evidence)}\n\n{_END}"
    return "\n\n".join(filter(None, [before.strip(), section, after.strip()]))


def without_evidence(description: str) -> str:
    before, _, rest = description.partition(_START)
    return before + rest.partition(_END)[2]
