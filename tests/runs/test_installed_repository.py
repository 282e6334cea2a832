"""A `src/` layout, installed editable in the repository's own `.venv`."""

import subprocess
import sys
import sysconfig

import pytest
from support.command import branches
from support.files import commit, picture, write
from support.script import SUBMIT, Script, call, hand_in, put, shell, spec

MODULE = "src/greet/__init__.py"
HELLO = "def hello(name):\n    return 'Hello ' + name\n"
OLD = "import greet\n\n\ndef test_hello():\n    assert greet.hello('A') == 'Hello A'\n"
JOBS = {
    "feature": (
        spec(contract=[{"path": MODULE, "signatures": "def bye(): ..."}]),
        put("tests/test_new.py", "import greet\ndef test_new(): assert greet.bye() == 'Bye'\n"),
        HELLO + "def bye(): return 'Bye'\n",
        2,
    ),
    "supersedes": (
        spec(contract=[], supersedes=["test_hello"]),
        put("tests/test_hello.py", OLD.replace("Hello", "Hi").replace("_hello", "_new")),
        HELLO.replace("Hello", "Hi"),
        1,
    ),
    "refactor": (
        spec(kind="refactor", contract=[]),
        put(
            "tests/test_new.py",
            "import greet\ndef test_new(): assert greet.hello('') == 'Hello '\n",
        ),
        "def hello(name):\n    return f'Hello {name}'\n",
        2,
    ),
}


@pytest.fixture
def python(repo):
    """What `pip install -e` leaves behind, without the network."""
    write(repo, {MODULE: HELLO, "tests/test_hello.py": OLD, ".gitignore": ".venv\n"})
    commit(repo)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", repo / ".venv"], check=True)
    (packages,) = repo.glob(".venv/lib/*/site-packages")
    write(packages, {"__editable__.greet.pth": f"{repo / 'src'}\n", "only_here.py": ""})
    write(packages, {"pytest.pth": sysconfig.get_path("purelib") + "\n"})
    return repo / ".venv/bin/python"


@pytest.mark.parametrize(
    ("job", "flags"),
    [
        pytest.param("supersedes", [], marks=pytest.mark.sandbox),
        pytest.param("feature", [], marks=[pytest.mark.sandbox, pytest.mark.heavy]),
        pytest.param("refactor", [], marks=[pytest.mark.sandbox, pytest.mark.heavy]),
        pytest.param("feature", ["landlock"], marks=pytest.mark.sandbox("landlock")),
        pytest.param("feature", ["--no-sandbox"], marks=pytest.mark.heavy),
    ],
)
def test_the_branch_is_tested_and_the_directory_waits_for_apply(fm, repo, python, job, flags):
    written, tests, code, count = JOBS[job]
    fm.settings(f"[limits]\ndepth = 0\n[sandbox]\nread = ['{sysconfig.get_path('purelib')}']\n")
    if flags == ["landlock"]:
        fm.env["FOLKMOOT_SANDBOX_KIND"], flags = "landlock", []
    script = Script().say("pm", written).say("tester", tests, hand_in("test_new"))
    script.say("main", put(MODULE, "raise OSError('the branch')\n"), SUBMIT)
    script.say("main", put(MODULE, code), shell("python -c 'import only_here, greet'"), SUBMIT)
    met = {"criterion": 1, "status": "met", "reason": "It is as asked."}
    script.say("pm/main-review-1", call("review_criteria", opinions=[met]))  # Of the refactor.
    before = picture(repo)
    run = fm.run(script, *flags)
    main = branches(run)["main"]
    assert main["tests"] == {"passed": count, "failed": 0}
    assert "OSError: the branch" in fm.heard(main["snapshot"])
    if job == "supersedes":
        changes = fm("meeting", "show", run["meeting"])["test_changes"]
        assert "-def test_hello" in changes and "+def test_new" in changes
    fm("meeting", "decide", run["meeting"], "accept")
    assert picture(repo) == before
    fm("apply", run["run"])
    done = subprocess.run([python, "-m", "pytest", "-q"], cwd=repo, capture_output=True, text=True)
    assert f"{count} passed" in done.stdout and (repo / MODULE).read_text() == code
