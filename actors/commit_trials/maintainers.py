"""A commit's authors as a scripted team. Each hands in its part once, and repairs nothing."""

from msgspec.structs import replace

from ...storage.db.store import Store
from ..cards import Card
from ..kernel import documents
from ..plugins.script import Script
from ..runs.records import MAKERS
from .script_player import Maintainer


def scripted_team(store: Store, script: Script, team: dict[str, Card]) -> dict[str, Card]:
    """Return `team` with the maintainers as its pm, tester and coder."""
    ref = documents.publish(store, "", "evidence", script)
    plugin = f"{Maintainer.__module__}:{Maintainer.__name__}"
    scripted = {role: replace(team[role], plugin=plugin, prompt=ref) for role in MAKERS}
    return team | scripted
