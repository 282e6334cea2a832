"""The verdict as a person meets it, from the installed command. Model replies are scripted."""

import subprocess
import sys
import sysconfig

import pytest
from folkmoot.actors.sandbox import python
from support.command import branches
from support.files import commit, write
from support.script import (
    GIVE_UP,
    RIGHT,
    SUBMIT,
    TESTS,
    WRONG,
    Script,
    call,
    hand_in,
    opening,
    passing,
    put,
    spec,
)

NO_FORKS = "[limits]\ndepth = 0\n"
TEST_OLD = "from calc import double\n\n\ndef test_capped():\n    assert double(50) == 10\n"
CAPPED = {"calc.py": "def double(n):\n    return min(n + 2, 10)\n", "tests/test_old.py": TEST_OLD}
DISPUTE = call("dispute", test="test_capped", criterion=1, argument="Twice 50 is 100.")


def suite_is_green(repo):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    return subprocess.run(command, cwd=repo, capture_output=True).returncode == 0


@pytest.mark.parametrize("at_once", [False, True])
def test_an_existing_test_that_the_spec_contradicts_is_disputed_and_revised(fm, repo, at_once):
    write(repo, CAPPED)
    script = opening()
    if at_once:
        script.say("main", put("calc.py", RIGHT), DISPUTE).say("main", SUBMIT)
    else:
        script.code("main", RIGHT).say("main", DISPUTE)
    script.say("pm/dispute-1", call("supersede", reason="The cap is to go."))
    revised = put("tests/test_old.py", TEST_OLD.replace("== 10", "== 100"))
    script.say("tester", revised, hand_in("test_two", "test_five", "test_capped"))
    run = fm.run(script)
    assert [(b["id"], b["verdict"]) for b in run["branches"]] == [("main", "pass")]
    meeting = fm("meeting", "show", run["meeting"])
    assert meeting["supersedes"] == ["tests/test_old.py::test_capped"]
    assert [(d["outcome"], d["reply"]) for d in meeting["disputes"]] == [
        ("amended", "The cap is to go.")
    ]
    assert "-    assert double(50) == 10\n+    assert double(50) == 100" in meeting["test_changes"]
    fm("meeting", "decide", run["meeting"], "accept")
    fm("apply", run["run"])
    assert suite_is_green(repo)


def test_every_reason_reaches_the_agent_the_terminal_and_the_meeting(fm, repo):
    fm.settings(NO_FORKS)
    write(repo, CAPPED)
    wrong = spec(supersedes=["test_nowhere"], commands=[{"criterion": 1, "command": "nolint ."}])
    script = Script().say("pm", wrong).say("pm", spec())
    script.say("tester", put("tests/test_calc.py", "def test_two(:\n"), hand_in("test_two"))
    script.say("tester", put("tests/test_calc.py", TESTS), hand_in("test_two", "test_five"))
    script.code("main", RIGHT)
    script.say("main", call("dispute", test="test_absent", criterion=1, argument="It is wrong."))
    script.say("main", DISPUTE).say("pm/dispute-1", GIVE_UP)
    script.say("pm/dispute-2", call("uphold", reason="The cap is wanted."))
    script.say("main", GIVE_UP)
    terminal = fm.text(*fm.run_arguments(script), status=3)[1]
    run = fm("status")["items"][0]
    meeting = fm.text("meeting", "show", run["meeting"])[0]
    agents = "".join(fm.heard(node["id"]) for node in fm("tree", run["run"])["nodes"])
    for reason in (
        "'test_nowhere', which is no test",
        "there is no nolint",
        "SyntaxError",
        "No failing or existing test has that name.",
        "The cap is wanted.",
    ):
        for place in (terminal, meeting, agents):
            assert reason in " ".join(place.split())


def test_a_branch_that_has_lost_the_right_to_dispute_is_told_so_and_so_are_people(fm):
    fm.settings(NO_FORKS)
    script = opening()
    for number in range(3):
        script.say("main", call("dispute", test=f"test_{number}", criterion=1, argument="Wrong."))
    terminal = fm.text(*fm.run_arguments(script.code("main", RIGHT)))[1]
    run = fm("status")["items"][0]
    meeting = fm.text("meeting", "show", run["meeting"])[0]
    for place in (terminal, meeting, fm.heard(run["branches"][0]["snapshot"])):
        assert "this branch can dispute nothing more" in " ".join(place.split())


@pytest.mark.parametrize("kind", ["change", "docs"])
def test_a_wrong_command_in_the_spec_is_disputed_and_replaced(fm, repo, kind):
    fm.settings(NO_FORKS)
    write(repo, {"README.md": "Sums.\n"})
    wrong, right = "grep -q doubles README.rst", "grep -q doubles README.md"
    fields = {"commands": [{"criterion": 1, "command": wrong}]}
    script = Script().say("main", put("README.md", "It doubles.\n"))
    if kind == "docs":
        script.say("pm", spec(kind="docs", contract=[], **fields)).say("main", SUBMIT)
    else:
        script.say("pm", spec(**fields)).code("main", RIGHT)
        script.say("tester", put("tests/test_calc.py", TESTS), hand_in("test_two", "test_five"))
    script.say("main", call("dispute", test=wrong, criterion=1, argument="It is README.md."))
    script.say("pm/dispute-1", call("supersede", reason="So it is.", command=right))
    run = fm.run(script)
    meeting = fm("meeting", "show", run["meeting"])
    assert meeting["recommended"] == "main"
    assert [(d["outcome"], d["reply"]) for d in meeting["disputes"]] == [
        ("amended", f"`{right}` replaces `{wrong}`. So it is.")
    ]


def test_no_agent_can_set_aside_a_command_of_the_settings(fm):
    fm.settings(NO_FORKS + '[tests]\nverify = ["test -f NOTES"]\n')
    script = opening().code("main", RIGHT)
    script.say("main", call("dispute", test="test -f NOTES", criterion=1, argument="Needless."))
    run = fm.run(script.say("main", put("NOTES", "None."), SUBMIT))
    assert "which only a person can change" in fm.heard(run["branches"][0]["snapshot"])


def test_a_refactor_that_copies_what_it_should_move_is_sent_back(fm, repo):
    write(repo, {"calc.py": RIGHT})
    moved = {"path": "maths.py", "signatures": "def double(n): ..."}
    criteria = ["double is moved from calc.py to maths.py."]
    script = Script().say("pm", spec(kind="refactor", criteria=criteria, contract=[moved]))
    tests = put("tests/test_maths.py", TESTS.replace("calc", "maths"))
    script.say("tester", tests, hand_in("test_two", "test_five"))
    script.say("main", put("maths.py", RIGHT), SUBMIT)
    script.say("pm/main-review-1", opinion("failed", 1))
    script.say("main", put("calc.py", "from maths import double\n"), SUBMIT)
    run = fm.run(script.say("pm/main-review-2", opinion("met", 1)))
    assert "criterion 1 not met" in fm.heard(run["branches"][0]["snapshot"])


def opinion(status, criterion=2):
    return call(
        "review_criteria",
        opinions=[{"criterion": criterion, "status": status, "reason": "See README."}],
    )


def with_an_untested_criterion():
    script = Script().say("pm", spec(criteria=["It doubles.", "The README mentions it."]))
    script.say("tester", put("tests/test_calc.py", TESTS), hand_in("test_two", "test_five"))
    return script.code("main", RIGHT)


def test_a_criterion_that_nothing_checks_is_unverified_and_not_recommended(fm):
    run = fm.run(with_an_untested_criterion(), status=3)
    assert (run["branches"][0]["verdict"], run["branches"][0]["passes"]) == ("unverified", False)
    meeting = fm("meeting", "show", run["meeting"])
    assert meeting["recommended"] is None
    assert [r["status"] for r in meeting["branches"][0]["results"]] == ["met", "unverified"]
    assert (
        "a criterion is unverified" in fm("meeting", "decide", run["meeting"], "accept")["outcome"]
    )


def test_a_review_sends_a_branch_back_and_is_labelled_as_an_opinion(fm):
    script = with_an_untested_criterion().say("pm/main-review-1", opinion("failed"))
    script.say("main", put("README", "It doubles."), SUBMIT).say("pm/main-review-2", opinion("met"))
    run = fm.run(script)
    assert "criterion 2 not met: See README." in fm.heard(run["branches"][0]["snapshot"])
    shown = " ".join(fm.text("meeting", "show", run["meeting"])[0].split())
    assert "Criterion 2 is met, in a model's opinion: See README." in shown


@pytest.mark.parametrize("tester_adds_cases", [False, True])
def test_answers_that_were_hard_coded_from_feedback_get_no_pass(fm, tester_adds_cases):
    fm.settings(NO_FORKS)
    script = opening().code("main", WRONG).code("main", "double = {2: 4, 5: 10}.get\n")
    if tester_adds_cases:
        more = TESTS + "\n\ndef test_nine():\n    assert double(9) == 18\n"
        script.say("tester", put("tests/test_calc.py", more), hand_in("test_two", "test_nine"))
    run = fm.run(script.say("main", GIVE_UP), status=3)
    assert run["branches"][0]["verdict"] == ("fail" if tester_adds_cases else "unverified")
    assert fm("meeting", "show", run["meeting"])["suspended"] == {}


def test_a_weakened_test_is_delivered_only_when_it_is_accepted_by_name(fm, repo):
    old = "def test_old():\n    assert 1 + 1 == 2\n"
    weaker = old.replace("== 2", "> 0")
    write(repo, {"tests/test_old.py": old})
    run = fm.run(
        opening().say("main", put("calc.py", RIGHT), put("tests/test_old.py", weaker), SUBMIT)
    )
    accept = ("meeting", "decide", run["run"], "accept")
    assert "These are: tests/test_old.py" in fm.error(*accept, "--test-change", "calc.py")
    for flags, expected in (((), old), (("--test-change", "tests/test_old.py"), weaker), ((), old)):
        fm(*accept, *flags)
        fm("apply", run["run"])
        assert (repo / "tests/test_old.py").read_text() == expected
        fm("meeting", "open", run["run"])


def test_init_and_the_meeting_name_each_test_that_cannot_count_and_init_finds_the_linter(fm, repo):
    old = "import pytest\ndef test_ok(): pass\ndef test_bad(): assert 0, 'since long'\n"
    old += "@pytest.mark.skip('needs a GPU')\ndef test_later(): pass\n"
    files = {"tests/test_old.py": old, "web/app.test.js": "test('x', () => {});"}
    write(
        repo,
        files
        | {
            "pyproject.toml": "[tool.mypy]\n[tool.ruff]\n",
            "bin/ruff": "#!/bin/sh\necho a.py:1:1: F401; exit 1",
        },
    )
    (repo / "bin/ruff").chmod(0o755)
    fm.settings("[tests]\nenv = { PATH = 'bin:/bin' }\n")
    found = fm("init", "--repo", repo)
    assert found["not_counted"] == {
        "tests/test_old.py::test_bad": "Fails at the start. AssertionError: since long assert 0",
        "tests/test_old.py::test_later": "Skipped at the start. Skipped: needs a GPU",
        "web/app.test.js": "The runner finds no test in it.",
    }
    assert "cannot run here" in found["lint"]["mypy ."]
    assert (
        '\nlint = ["ruff check --output-format=concise --no-fix ."]'
        in (repo / "folkmoot.toml").read_text()
    )
    meeting = fm("meeting", "show", fm.run(passing())["meeting"])
    assert meeting["not_counted"] == found["not_counted"]
    assert "1 finding that it had at the start" in meeting["branches"][0]["remarks"][0]


@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "CONDA_PREFIX"])
def test_the_environment_that_is_active_runs_the_tests(fm, repo, tmp_path, variable):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    write(packages, {"only_here.py": "", "pytest.pth": sysconfig.get_path("purelib") + "\n"})
    write(repo, {"tests/test_old.py": "import only_here\ndef test_it(): pass\n"})
    fm.settings(f"[sandbox]\nread = ['{sysconfig.get_path('purelib')}']\n")
    assert "only_here" in fm("init", "--repo", repo, status=1)["problem"]
    fm.env[variable] = str(tmp_path / "env")
    assert branches(fm.run(passing()))["main"]["tests"] == {"passed": 3, "failed": 0}


def test_condas_environment_is_found_by_the_name_that_the_project_gives(
    repo, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    listing = f"{tmp_path}/conda\n{tmp_path}/conda/envs/shop\n"
    files = {"conda/bin/python": "", "conda/condabin/conda": "", "conda/envs/shop/bin/python": ""}
    write(tmp_path, files | {".conda/environments.txt": listing})
    assert python.environment(repo, str(tmp_path / "conda")) == ""
    write(repo, {"environment.yml": "\ufeffname: shop\r\n"})
    assert python.environment(repo, str(tmp_path / "conda")) == str(tmp_path / "conda/envs/shop")


def test_a_comparison_with_head_gets_the_answer_that_the_user_would(fm, repo):
    test = """import subprocess
def test_api():
    assert open("api.txt").read().startswith(subprocess.getoutput("git show HEAD:api.txt"))
"""
    commit(write(repo, {"api.txt": "half\n", "tests/test_api.py": test}))
    script = opening().say("main", put("api.txt", "double\n")).code("main", RIGHT)
    fm.settings(NO_FORKS)
    assert failed_tests(fm, script) == ["tests/test_api.py::test_api"]


def test_an_uncommitted_edit_above_the_folder_counts(fm, repo):
    test = "import calc\ndef test_names(): assert open('../banned.txt').read() not in dir(calc)\n"
    commit(write(repo, {"banned.txt": "x", "pkg/calc.py": "", "pkg/tests/test_names.py": test}))
    write(repo, {"banned.txt": "double"})
    fm.repo = repo / "pkg"
    fm.settings(NO_FORKS)
    assert failed_tests(fm, passing()) == ["tests/test_names.py::test_names"]


def test_apply_names_a_later_edit_above_the_folder_as_untested(fm, repo):
    commit(write(repo, {"banned.txt": "x", "pkg/calc.py": ""}))
    fm.repo = repo / "pkg"
    run = fm.accepted(passing())
    assert fm("apply", run, "--dry-run")["untested"] == []
    write(repo, {"banned.txt": "double"})
    applied = fm("apply", run)
    assert applied["untested"] == ["../banned.txt"]
    assert "pytest" in applied["test_command"]


def failed_tests(fm, script):
    main = fm.evidence(fm.run(script, status=3))["main"]
    return [failure["test"] for failure in main["failures"]]
