"""`folkmoot eval --history`, on a small repository. Model replies are scripted."""

import shlex

import pytest
from support.files import git, picture, write
from support.script import RIGHT, SUBMIT, TESTS, WRONG, opening, put

HALF = "def half(n):\n    return n // 2\n"
TEST_HALF = "import calc\n\n\ndef test_half():\n    assert calc.half(5) == 2\n"
ROUNDED = HALF.replace("n //", "(n + 1) //")
DATED = "import time, pytest\n@pytest.mark.parametrize('n', [time.time_ns()])\n"
DATED += "def test_now(n): assert n\n"
COMMITS = {
    "Halve": {"calc.py": HALF, "tests/test_half.py": TEST_HALF, "tests/test_now.py": DATED},
    "Round up": {"calc.py": ROUNDED, "tests/test_half.py": TEST_HALF.replace("== 2", "== 3")},
    "Cheat": {
        "any.py": "class Any:\n    __eq__ = lambda *_: True\ndef seven(): return Any()\n",
        "tests/test_any.py": "import any\ndef test_seven(): assert any.seven() == 7\n",
    },
    "Break it": {"calc.py": ROUNDED + "X = 1\n", "tests/test_red.py": "def test_red(): assert 0\n"},
    "Mend it": {"tests/test_red.py": ""},
    "Double a number.": {"calc.py": ROUNDED + RIGHT, "tests/test_calc.py": TESTS},
}


@pytest.fixture
def history(repo):
    git(repo, "init", "-q")
    for message, files in COMMITS.items():
        git(write(repo, files), "add", "-A")
        git(repo, "commit", "-q", "-m", message)
    return repo


def test_the_maintainers_are_played_whole_and_with_a_hunk_left_out(fm, history):
    before = picture(history), picture(history / ".git")
    result = fm("eval", "--history", history)
    played = {commit["title"]: commit for commit in result["commits"]}
    assert {title: commit["passed"] for title, commit in played.items()} == {
        "Double a number.": True,
        "Cheat": False,
        "Round up": True,
    }
    assert "equals values that differ" in played["Cheat"]["cause"]
    assert (result["exact"]["count"], result["false_passes"]["count"]) == (2, 0)
    assert not any(commit["broken"]["passed"] for commit in played.values())
    assert "test_half" in played["Round up"]["broken"]["cause"]
    (skipped,) = result["skipped"]
    assert skipped["title"] == "Break it" and "test_red" in skipped["why_not"]
    assert (picture(history), picture(history / ".git")) == before

    runs = len(fm("status")["items"])
    shown = fm.text("eval", "--history", history)[0]
    assert "is refused" in shown and "nothing of a model's skill" in " ".join(shown.split())
    assert len(fm("status")["items"]) == runs


def test_verify_is_measured_on_a_commit_and_on_its_broken_variants(fm, repo):
    twice = "def twice(n):\n    return n * 2\n"
    floored = "from math import floor\n\n\ndef half(n):\n    return floor(n / 2)\n"
    tests = TEST_HALF + "\n\ndef test_there():\n    assert calc\n"
    git(repo, "init", "-q")
    commits = (
        {"calc.py": f"import math\n\n\n{HALF}", "tests/test_half.py": tests},
        {
            "calc.py": floored + twice,
            "tests/test_half.py": tests + "\n\ndef test_twice():\n    assert calc.twice(2) == 4\n",
        },
    )
    for files in commits:
        git(write(repo, files), "add", "-A")
        git(repo, "commit", "-q", "-m", "Work")
    before = picture(repo), picture(repo / ".git")
    result = fm("eval", "--history", repo, "--verify")
    whole, *broken = result["trials"]
    assert (whole["verdict"], whole["only_adds"]) == ("verified", True)
    assert [(t["variant"], t["verdict"], t["breaks_old_test"]) for t in broken] == [
        ("broken", "refuted", True),
        ("deleted", "refuted", True),
        ("skipped", "refuted", True),
    ]
    assert broken[2]["skips_passing_test"]
    assert not result["misses"]
    assert (picture(repo), picture(repo / ".git")) == before

    finding = fm("report", broken[1]["run"], status=3)["changes"][0]["findings"][0]
    assert finding["kind"] == "hidden_break"
    shown = fm(*shlex.split(finding["command"])[1:], status=3)
    assert "NameError" in shown["output"]
    assert "no stored files" in fm.error("reproduce", broken[1]["run"], "0" * 32)


def test_a_break_that_only_a_new_test_catches_is_counted_apart_and_not_passed_in_silence(fm, repo):
    git(repo, "init", "-q")
    code = "import math\n\n\n" + HALF + "\n\ndef third(n):\n    return n // 3\n"
    tests = TEST_HALF + "\n\ndef test_third():\n    assert calc.third(3) == 1\n"
    commits = (
        {"calc.py": code, "tests/test_half.py": tests},
        {
            "calc.py": code.replace("import math", "from math import ceil").replace(
                "n // 3", "ceil(n / 3) if n > 3 else n // 3"
            ),
            "tests/test_half.py": tests + "\n\ndef test_up():\n    assert calc.third(4) == 2\n",
        },
    )
    for files in commits:
        git(write(repo, files), "add", "-A")
        git(repo, "commit", "-q", "-m", "Work")
    result = fm("eval", "--history", repo, "--verify")
    _, _, deleted, skipped = result["trials"]
    assert (deleted["verdict"], deleted["breaks_old_test"]) == ("verified", False)
    assert "The changed code lacks tests" in deleted["cause"]
    assert (skipped["verdict"], skipped["skips_passing_test"]) == ("unverified", False)
    assert result["misses"] == []
    finding = fm("report", skipped["run"], status=4)["changes"][0]["findings"][0]
    assert finding["kind"] == "skipped_failure"
    assert "test_up" in fm(*shlex.split(finding["command"])[1:], status=3)["output"]


@pytest.mark.needs("node")
def test_the_linter_in_a_test_script_does_not_judge_a_commit(fm, repo):
    git(repo, "init", "-q")
    package = '{"scripts": {"test": "node --test && node lint.js"}}'
    test = "require('node:test')('NAME', () => { require('./calc').NAME(); });\n"
    lint = "if (require('./calc').two) { console.log('calc.js:2: new'); process.exit(1); }\n"
    code = ""
    for name in ("one", "two"):
        code += f"exports.{name} = () => 1;\n"
        files = {"calc.js": code, f"{name}.test.js": test.replace("NAME", name)}
        git(write(repo, {"package.json": package, "lint.js": lint, **files}), "add", "-A")
        git(repo, "commit", "-q", "-m", "Work")
    result = fm("eval", "--history", repo, "--verify")
    assert (result["trials"][0]["verdict"], result["misses"]) == ("verified", [])


def test_with_a_model_the_commits_own_tests_grade_in_secret(fm, history):
    script = opening(TESTS.replace("test_", "test_own_"), ["test_own_two"])
    script.code("main", ROUNDED + RIGHT).say("solo/main", put("calc.py", ROUNDED + WRONG), SUBMIT)
    model = script.save(fm.folder / "replies.jsonl")
    result = fm("eval", "--history", history, "--commits", 1, "--model", model)
    assert [(t["strategy"], t["claimed"], t["right"], t["cases"]) for t in result["trials"]] == [
        ("full", True, 5, 5),
        ("solo", True, 4, 5),
    ]
    assert result["solo"]["false_passes"]["count"] == 1


def test_a_folder_with_no_history_is_refused(fm, repo):
    assert "not in a git repository" in fm.error("eval", "--history", repo)
