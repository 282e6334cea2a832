"""Reading the JSON list that Folkmoot's own reporters write, in Python and in JavaScript."""

import msgspec
from msgspec.structs import replace

from ....storage.text import clip
from .cases import Case, Cases, from_output, with_unique_ids
from .inside.exchange import MAX_DETAIL


class _Entry(Case, frozen=True, kw_only=True):
    id: str


def read(report: str) -> Cases | None:
    """Return the cases, or None if `report` is not such a list."""
    try:
        entries = msgspec.json.decode(report, type=list[_Entry])
    except (msgspec.DecodeError, RecursionError):
        return None
    return with_unique_ids((entry.id, _case(entry)) for entry in entries)


def _case(entry: _Entry) -> Case:
    fields = {name: getattr(entry, name) for name in Case.__struct_fields__}
    detail = clip(entry.detail, MAX_DETAIL)
    message = clip(entry.message, MAX_DETAIL) or from_output(detail, detail.strip()).message
    return replace(Case(**fields), message=message, detail=detail)
