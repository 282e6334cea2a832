"""What the tester's work and every branch are judged by."""

from dataclasses import dataclass
from functools import cached_property

from ...storage.content import trees
from ...storage.db.store import Store
from ..agents.control_tools.reports import Spec
from .baseline import UnstableIds, time_limit
from .records import Baseline
from .runners.cases import Cases, is_within
from .runners.runner import Runner
from .rust_tests import Included
from .sides import Sides, included_in

NO_SPEC = Spec("change", description="", criteria=[], contract=[])  # Without a requirement.


@dataclass
class VerdictInputs:
    """The starting tree, the spec and the baseline, with the runner that tests against them."""

    runner: Runner
    start: str
    spec: Spec
    baseline: Baseline

    @property
    def store(self) -> Store:
        return self.runner.store

    @property
    def time_limit(self) -> int:
        return time_limit(self.runner, self.baseline)

    def sides(self, *new_paths: bytes) -> Sides:
        """Tell tests from code, among the starting files and `new_paths`."""
        paths = [*trees.files(self.store, self.start), *new_paths]
        code = [module.path for module in self.spec.contract]
        return Sides(self.runner.profile, paths, self.baseline, code, self._included)

    @cached_property
    def _included(self) -> Included:
        return included_in(self.store, self.start)

    @cached_property
    def old_cases(self) -> Cases:
        return self.baseline.cases

    def is_unstable(self, test: str) -> bool:
        """Whether an id of the baseline is one that changes from run to run."""
        return not is_within(test, self._superseded) and test in self._unstable

    @cached_property
    def _superseded(self) -> set[str]:
        return set(self.spec.supersedes)

    @cached_property
    def _unstable(self) -> UnstableIds:
        return UnstableIds(self.runner, self.start)
