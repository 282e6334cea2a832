"""The verdict's rules with no actors around them. The store, sandbox and runners are real."""

import dataclasses

from folkmoot.actors.agents.control_tools.reports import Covers, Module, Spec, SubmitTests
from folkmoot.actors.evidence.changed_files import mark_change
from folkmoot.actors.kernel.documents import publish
from folkmoot.actors.sandbox import sandboxes
from folkmoot.actors.settings import detection
from folkmoot.actors.settings.run import RunSettings, Sandbox, Tests
from folkmoot.actors.verdicts import criteria, feedback, specs, vetting
from folkmoot.actors.verdicts.baseline import baseline
from folkmoot.actors.verdicts.findings import Submission
from folkmoot.actors.verdicts.inputs import NO_SPEC, VerdictInputs
from folkmoot.actors.verdicts.judging import Judge
from folkmoot.actors.verdicts.records import Suite, Verdict
from folkmoot.actors.verdicts.runners.runner import Runner
from folkmoot.actors.verdicts.tryout import tester_tree
from folkmoot.storage.content import trees
from folkmoot.storage.files import git
from folkmoot.storage.files.workspaces import Workspaces
from folkmoot.storage.test_repository import surroundings

from support.bench import new_job
from support.command import LEAN
from support.files import write

DOUBLE = {"calc.py": "def double(n: int) -> int: ..."}


class Trial:
    """Call `start`, `spec`, `tests` and `code` in that order. A file of None is removed."""

    def __init__(self, store, folder):
        self.store = store
        self.folder = folder
        self.repo = folder / "repo"
        self.last = Verdict()
        self.inputs = None
        self.suite = Suite()
        self.kind = "auto"  # Of sandbox.
        self.read = ()  # What else it shows.

    def start(self, files, lent=(), /, **settings):
        write(self.repo, files)
        setup = RunSettings(
            repo=str(self.repo),
            tests=detection.fill_in(Tests(**{"env": LEAN} | settings), self.repo),
            sandbox=Sandbox(enabled=not sandboxes.unavailable(), kind=self.kind, read=self.read),
            head=git.head(self.repo),
            surroundings=surroundings.of_folder(self.store, self.folder, self.repo),
            dependency_dirs=lent,
        )
        workspaces = Workspaces(self.store, self.folder / "workspaces")
        self.runner = Runner(self.store, workspaces, self.folder / "home", setup, new_job())
        self.tree = self.edited(trees.EMPTY, files)
        self.baseline = baseline(self.runner, self.tree)
        return self

    def use(self, settings):
        self.runner = dataclasses.replace(self.runner, settings=settings)

    def edited(self, tree, files):
        entries = {
            path.encode(): None if text is None else trees.put_bytes(self.store, text.encode())
            for path, text in files.items()
        }
        return trees.update(self.store, tree, entries)

    def spec(self, contract=DOUBLE, kind="change", criteria=("It doubles.",), **fields):
        modules = [Module(path, text) for path, text in contract.items()]
        spec = Spec(kind, "Double a number.", list(criteria), modules, **fields)
        spec, problems = specs.check(spec, "", self.runner.profile, self.baseline, True)
        assert not problems
        self.inputs = VerdictInputs(self.runner, self.tree, spec, self.baseline)
        return self

    def problems(self, files, *names):
        """Why the tests go back to the tester. A name may be a pair, with its criterion."""
        given = tester_tree(self.store, self.tree, self.inputs.spec, True)
        claims = [Covers(name, 1) if isinstance(name, str) else Covers(*name) for name in names]
        tree = self.edited(given, files)
        self.suite, problems = vetting.vet(self.inputs, tree, SubmitTests(claims), True)
        return "\n".join(problems)

    def tests(self, files, *names):
        assert self.problems(files, *names) == ""
        return self

    def code(self, files, accepted=()):
        """The verdict on a branch with `files`. Each call is a further round of that branch."""
        self.judge = Judge(self.inputs, self.suite, self.edited(self.tree, files), accepted)
        self.last = self.judge.verdict(self.last, publish(self.store, "", "tests", self.suite))
        return self.last

    def submit(self, files, repair=None):
        """The verdict on a submitted change with `files`, or on a `repair` of it."""
        inputs = self.inputs or VerdictInputs(self.runner, self.tree, NO_SPEC, self.baseline)
        submitted = self.edited(self.tree, files)
        tree = self.edited(submitted, repair or {})
        self.judge = Judge(inputs, self.suite, tree, submitted=Submission(submitted))
        return self.judge.verdict(Verdict(), "", mark_change)

    def passes(self, files):
        verdict = self.code(files)
        assert verdict.ok, self.feedback
        for result in verdict.criteria:  # A refactor's still need a review.
            assert result.status == "met" or result.note == criteria.REFACTOR, result
        return verdict

    def refusal(self, files):
        """What the coder is told of a branch that does not pass."""
        assert not self.code(files).ok
        return self.feedback

    @property
    def feedback(self):
        return feedback.render(self.last, self.inputs.spec.criteria)

    def delivered(self, path):
        data = trees.read(self.store, self.judge.work.layout.delivered, path.encode())
        return None if data is None else data.decode()
