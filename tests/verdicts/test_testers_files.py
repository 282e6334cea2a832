"""Faults in the tester's own files, and tests that it does not name. The replies are scripted."""

import pytest
from support.command import branches
from support.files import write
from support.script import RIGHT, TESTS, Script, call, hand_in, opening, put, spec

NO_TODO = "! grep -rn TODO --include='*.py' ."
UNTIDY = f"{TESTS}# TODO: more\n"
NAMES = ("test_two", "test_five")
TWO_CRITERIA = ("It doubles two.", "It doubles five.")
LARGE = "\n\ndef test_large():\n    assert double(617) == 1234\n"


def test_a_lint_failure_in_its_files_goes_to_the_tester_and_costs_the_coder_nothing(fm, repo):
    write(repo, {"old.py": "# TODO: since long\n"})
    fm.settings(f'[tests]\nlint = ["{NO_TODO}"]\n')
    script = opening(UNTIDY).code("main", f"{RIGHT}coders_own_name = 1\n")
    run = fm.run(script.say("tester", put("tests/test_calc.py", TESTS), hand_in(*NAMES)))

    assert branches(run)["main"]["passes"] and run["usage"]["calls"] == 4
    meeting = fm("meeting", "show", run["meeting"])
    assert "TODO: more" in meeting["sent_back"][0]["problems"] and not meeting["disputes"]
    nodes = fm("tree", run["run"])["nodes"]
    heard = fm.heard([node["id"] for node in nodes if node["author"].startswith("tester")][-1])
    assert "test_calc.py:10:# TODO: more" in heard and "coders_own_name" not in heard


@pytest.mark.parametrize("command", [NO_TODO, "! grep -rq TODO --include='*.py' ."])
def test_a_failure_is_the_testers_once_the_code_has_none_of_its_own(trial, command):
    trial.start({}, verify=(command,)).spec().tests({"tests/test_calc.py": UNTIDY}, *NAMES)
    assert not trial.code({"calc.py": f"{RIGHT}# TODO\n"}).faults_of_tests
    assert list(trial.code({"calc.py": RIGHT}).faults_of_tests) == [command]


@pytest.mark.parametrize(
    "flaw", ["import warnings; warnings.warn('odd')", "if os.environ.get('ODD'): return n"]
)
def test_a_command_that_fails_for_lack_of_right_code_is_not_the_testers(trial, flaw):
    command = "ODD=1 python -W error -m pytest -q --tb=short"
    files = {"calc.py": "def double(n): return n\n", "tests/test_old.py": "def test_it(): pass\n"}
    trial.start(files, verify=(command,)).spec({})
    trial.tests({"tests/test_calc.py": TESTS}, *NAMES)
    verdict = trial.code({"calc.py": f"import os\ndef double(n):\n    {flaw}\n    return n * 2\n"})
    assert verdict.failures[0].by_blind_tests and not verdict.faults_of_tests


def test_a_test_that_is_not_named_is_kept_and_must_pass(fm):
    tests = [{"test": name, "criterion": number} for number, name in enumerate(NAMES, 1)]
    script = Script().say("pm", spec(criteria=TWO_CRITERIA))
    script.say(
        "tester", put("tests/test_calc.py", TESTS + LARGE), call("submit_tests", tests=tests)
    )
    script.code("main", "def double(n):\n    return n * 2 % 1000\n").code("main", RIGHT)
    run = fm.run(script)

    main = branches(run)["main"]
    assert main["passes"] and main["tests"] == {"passed": 3, "failed": 0}
    assert "test_large: failed" in fm.heard(main["snapshot"]) and run["usage"]["calls"] == 4


def test_a_test_that_is_not_named_goes_back_once_if_a_criterion_has_no_check(fm):
    hand_in = call("submit_tests", tests=[{"test": "test_two", "criterion": 1}])
    script = Script().say("pm", spec(criteria=TWO_CRITERIA))
    script.say("tester", put("tests/test_calc.py", TESTS), hand_in).say("tester", hand_in)
    script.code("main", RIGHT)
    opinion = {"criterion": 2, "status": "unverified", "reason": "The diff does not show it."}
    script.say("pm/main-review-1", call("review_criteria", opinions=[opinion]))
    run = fm.run(script, status=3)

    [sent_back] = fm("meeting", "show", run["meeting"])["sent_back"]
    assert "Tie each of these" in sent_back["problems"]
    main = branches(run)["main"]
    assert not main["passes"] and main["tests"] == {"passed": 2, "failed": 0}


def test_answers_to_a_test_that_is_not_named_cannot_be_learned_by_heart(trial):
    trial.start({}).spec(criteria=TWO_CRITERIA)
    trial.tests({"tests/test_calc.py": TESTS + LARGE}, "test_two", ("test_five", 2))
    assert "1234" in trial.refusal({"calc.py": "def double(n):\n    return n * 2 % 1000\n"})
    verdict = trial.code({"calc.py": "def double(n):\n    return 1234 if n == 617 else n * 2\n"})
    assert verdict.copied and verdict.criteria[0].status == "unverified"
