"""Work that is ready before its run begins, for a plugin of Folkmoot's own to hand in."""

import msgspec

from ...storage.content.trees import Change
from ..agents.control_tools.reports import Spec, SubmitTests


class Script(msgspec.Struct, frozen=True):
    """What the pm, the tester and the coder each hand in."""

    spec: Spec
    handed_in: SubmitTests
    tests: list[Change]
    code: list[Change]
