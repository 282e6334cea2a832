"""The wait for a verdict, beside pytest and mutmut, in one run. Only the ratios mean anything.

    python tests/bench/verdicts.py [run] [faults]

Each side is a whole command, and Folkmoot's has a new data directory each time. The model's replies
are replayed. Pip makes two environments, and fetches sqlparse's source package. For a brief run,
name one part, set TRIES=1, and set KEEP to a folder that keeps those between runs. MODULE names
another file of sqlparse to plant the faults in.
"""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import by_turns, environment, row, timed

sys.path.insert(0, str(Path(__file__).parents[1]))
from support import script

SOURCE = Path(__file__).parents[2]
SQLPARSE = "sqlparse-0.5.3"
MODULE = os.environ.get("MODULE", "sqlparse/filters/reindent.py")
FAULTS = 20
CALC = "def one():\n    return 1\n"
ONE_TEST = "from calc import one\n\n\ndef test_one():\n    assert one() == 1\n"


class Bench:
    def __init__(self, work):
        self.work = work
        self.kept = Path(os.environ.get("KEEP", work))
        # As a user has them: Folkmoot with no extra, and a project's own with only pytest.
        self.user = self._environment("user", SOURCE)
        self.lean = self._environment("lean", "pytest>=9,<10")

    def _environment(self, name, package):
        folder = self.kept / name
        if not folder.exists():
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            subprocess.run([folder / "bin/pip", "install", "-q", package], check=True)
        return folder

    def call(self, folder, *argv, **variables):
        env = environment(tempfile.mkdtemp(dir=self.work))
        env.pop("VIRTUAL_ENV", None)
        env |= {name: str(value) for name, value in variables.items()}
        done = subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    def folkmoot(self, repo, *arguments, **variables):
        return self.call(repo, self.user / "bin/folkmoot", *arguments, **variables)

    def commit(self, repo):
        author = ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
        self.call(repo, "git", "init", "-q")
        self.call(repo, "git", "add", "--all")
        self.call(repo, "git", *author, "commit", "-q", "-m", "A step")

    def sqlparse(self, name):
        """Return a new copy of the source package."""
        archive = self.kept / f"{SQLPARSE}.tar.gz"
        if not archive.exists():
            pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", self.kept]
            wanted = ["--no-binary", "sqlparse", SQLPARSE.replace("-", "==")]
            subprocess.run([*pip, *wanted], check=True)
        subprocess.run(["tar", "-xf", archive, "-C", self.work, "--no-same-owner"], check=True)
        return (self.work / SQLPARSE).rename(self.work / name)


def run(bench):
    """A two-line change in a one-test repository, from `folkmoot run` to its meeting."""
    repo = bench.work / "calc"
    (repo / "tests").mkdir(parents=True)
    (repo / "calc.py").write_text(CALC)
    (repo / "tests/test_one.py").write_text(ONE_TEST)
    (repo / "pyproject.toml").write_text('[project]\nname = "calc"\nversion = "1"\n')
    (repo / ".gitignore").write_text("__pycache__/\n")
    bench.commit(repo)
    model = script.opening().code("main", CALC + script.RIGHT).save(bench.work / "replies.jsonl")

    def ours(python):
        shown = bench.folkmoot(repo, "run", "Double.", "--model", model, VIRTUAL_ENV=python)
        assert re.search(r"Planted faults that they caught +3/3", shown), shown

    def bare(python):
        bench.call(repo, python / "bin/python", "-m", "pytest", "-q")

    def compare(name, python):
        ours(python)  # So that no side is timed while Python fills its caches.
        bare(python)
        mine, theirs = by_turns(lambda _: timed(ours, python), lambda _: timed(bare, python))
        row(f"A run to its meeting, in {name}", mine, "pytest", theirs, "s", mine / theirs)

    compare("Folkmoot's Python", bench.user)
    compare("the project's own", bench.lean)


def faults(bench):
    """Twenty faults in one module, under the project's whole suite. Each side samples its own."""
    repo = _change_of_every_line(bench)
    project = bench.sqlparse("mutated")
    settings = f"[mutmut]\nsource_paths = sqlparse/\nonly_mutate = {MODULE}\n"
    (project / "setup.cfg").write_text(settings)
    names = _mutants(bench, project)
    caught = {}

    def verify(count):
        arguments = ["verify", "--base", "HEAD~", "--faults", str(count)]
        shown = bench.folkmoot(repo, *arguments, VIRTUAL_ENV=bench.lean)
        if count:
            caught["Folkmoot"] = int(re.search(rf"tests catch +(\d+) of {count}", shown)[1])

    def mutmut(_):
        shutil.rmtree(project / "mutants")
        seconds = timed(_mutmut, bench, project, *names)
        statuses = [_statuses(project)[name] for name in names]
        assert None not in statuses
        caught["mutmut"] = sum(status not in (0, 33) for status in statuses)  # 33: no test runs it.
        return seconds

    whole, without, start, theirs = by_turns(
        lambda _: timed(verify, FAULTS),
        lambda _: timed(verify, 0),
        lambda _: timed(bench.folkmoot, repo, "status"),
        mutmut,
    )
    ours = whole - without + start
    row("Twenty planted faults, with start-up", ours, "mutmut", theirs, "s", ours / theirs)
    row("All of `verify`, with its verdict too", whole, "mutmut", theirs, "s", whole / theirs)
    print(f"Caught: {caught}")


def _change_of_every_line(bench):
    """Return a repository whose last commit takes a space off the end of the module's lines."""
    repo = bench.sqlparse("verified")
    text = (repo / MODULE).read_text()
    (repo / MODULE).write_text(re.sub(r"(?m)(?<=[^\\\n])$", " ", text))
    bench.commit(repo)
    (repo / MODULE).write_text(text)
    bench.commit(repo)
    return repo


def _mutmut(bench, project, *names):
    """Its Python has Folkmoot's dependencies too, whose pytest plugins must not slow it down."""
    program = os.environ.get("MUTMUT") or Path(sys.executable).with_name("mutmut")
    bench.call(project, program, "run", *names, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)


def _statuses(project):
    return json.loads((project / f"mutants/{MODULE}.meta").read_text())["exit_code_by_key"]


def _mutants(bench, project):
    """Return a seeded sample of mutmut's names. It lists them only once it has run some."""
    _mutmut(bench, project, "*__mutmut_1")
    return random.Random(0).sample(sorted(_statuses(project)), FAULTS)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        for part in (run, faults):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(bench)
