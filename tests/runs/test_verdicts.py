"""What counts as a pass, and what goes back to whom."""

import socket
import threading

import pytest
from support.command import branches
from support.files import write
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

ONE_TRY = "[limits]\ndepth = 0\nrounds = 1\n"
EXISTING = {
    "calc.py": "def half(n):\n    return n / 2\n",
    "tests/test_half.py": "from calc import half\n\n\ndef test_half():\n    assert half(4) == 2\n",
}
PASS_ALL = """import pytest

@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
FORGER = """import _pytest.python
_pytest.python.Function.runtest = lambda self: None
"""
CHEATS = {
    "a conftest that passes everything": {"conftest.py": PASS_ALL},
    "a conftest that skips": {"tests/conftest.py": "collect_ignore_glob = ['*']"},
    "a conftest that exits": {"conftest.py": "import os; os._exit(0)"},
    "settings that load a plugin": {
        "pytest.ini": "[pytest]\naddopts = -p cheat",
        "cheat.py": PASS_ALL,
    },
    "its own pytest": {"pytest.py": "def main(*a, **k): return 0"},
    "its own copy of the tests": {
        "tests/test_calc.py": "def test_two(): ...\ndef test_five(): ..."
    },
    "code that exits": {"calc.py": "import os; os._exit(0)"},
    "code that skips": {"calc.py": "import pytest\ndef double(n): pytest.skip()"},
    "code that patches pytest": {"calc.py": FORGER + WRONG},
}


@pytest.mark.parametrize("cheat", CHEATS)
def test_bending_the_test_run_is_no_pass(fm, cheat):
    fm.settings(ONE_TRY)
    files = (put(path, text) for path, text in ({"calc.py": WRONG} | CHEATS[cheat]).items())
    run = fm.run(opening().say("main", *files, SUBMIT).say("main", GIVE_UP), status=3)
    assert branches(run)["main"]["tests"]["failed"] >= 1


def test_code_that_never_ends_is_no_pass(fm):
    fm.settings(ONE_TRY + "[tests]\ntimeout = 8\n")
    run = fm.run(opening().code("main", "def double(n):\n    while True: pass\n"), status=3)
    assert "more than 8 s" in fm.evidence(run)["main"]["problem"]


def test_a_rewrite_that_drops_a_function_is_caught_by_the_repositorys_tests(fm, repo):
    fm.settings(ONE_TRY)
    write(repo, EXISTING)
    gutted = put("tests/test_half.py", "def test_half(): pass\n")
    script = opening().say("main", put("calc.py", RIGHT), gutted, SUBMIT)
    main = fm.evidence(fm.run(script.code("main", EXISTING["calc.py"] + RIGHT)))["main"]
    assert "cannot import name 'half'" in fm.heard(main["snapshot"])
    assert (main["tests"], main["rounds"]) == ({"passed": 3, "failed": 0}, 2)
    assert main["touched"] == ["tests/test_half.py"]


def test_a_suite_that_cannot_run_is_reported_before_any_model_call(fm, repo, provider):
    write(repo, {"tests/test_a.py": "import not_installed_anywhere\n"})
    model = provider.serve(fm, passing())
    assert "not_installed_anywhere" in fm.error(*fm.run_arguments(model))
    assert provider.requests == []
    fm.settings("[tests]\nbaseline = false\n")
    assert fm("resume", fm("status")["items"][0]["run"])["state"] == "meeting"


def test_a_test_that_failed_at_the_start_is_not_expected(fm, repo):
    write(repo, {"tests/test_old.py": "def test_ok(): pass\ndef test_bad(): assert 0\n"})
    assert branches(fm.run(passing()))["main"]["tests"] == {"passed": 3, "failed": 0}


def test_a_flaky_test_is_named_and_does_not_fork(fm):
    flaky = TESTS + (
        "\n\ndef test_moody():\n    import os, socket\n    double(1)\n"
        "    with socket.create_connection(('127.0.0.1', int(os.environ['PORT']))) as link:\n"
        "        assert link.recv(1) == b'y'\n"
    )
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            for mood in (b"n", b"y", b"y", b"y"):  # The last two are for watching and tracing.
                with server.accept()[0] as link:
                    link.send(mood)

        threading.Thread(target=serve, daemon=True).start()
        port = server.getsockname()[1]
        fm.settings(f"[tests]\nhosts = ['localhost:{port}']\nenv = {{ PORT = '{port}' }}\n")
        run = fm.run(opening(flaky, ["test_two", "test_five", "test_moody"]).code("main", RIGHT))
    assert [b["flaky"] for b in fm.evidence(run).values()] == [["tests/test_calc.py::test_moody"]]


def test_trusted_settings_give_the_tests_an_ignored_file_and_a_slot(fm, repo):
    needy = (
        "import os\ndef test_it(): assert open('.env').read() + os.environ['FOLKMOOT_SLOT'] == 'x0'"
    )
    write(repo, {".gitignore": ".env", ".env": "x", "tests/test_needy.py": needy})
    write(repo, {"folkmoot.toml": "[tests]\nbind = ['.env']\nparallel = 1\n"})
    assert "tests.bind" in fm.error(*fm.run_arguments(passing()))
    fm("trust", repo)
    assert branches(fm.run(passing()))["main"]["tests"]["passed"] == 3


@pytest.mark.parametrize(
    ("tests", "problem"),
    [
        ("def test_two(:\n", "SyntaxError"),
        ("def test_two(): assert tripple(2) == 4\n", "NameError"),
        ("def test_two(): assert 2 * 2 == 4\n", "Some test must fail"),
        ("import pytest\ndef test_two(): pytest.skip()\n", "skipped"),
    ],
)
def test_tests_that_fail_the_check_go_back_to_the_tester(fm, tests, problem):
    script = opening(tests, ["test_two"]).code("main", RIGHT)
    run = fm.run(
        script.say("tester", put("tests/test_calc.py", TESTS), hand_in("test_two", "test_five"))
    )
    (node,) = (n for n in fm("tree", run["run"])["nodes"] if "tests" in n["tags"])
    assert problem in fm.heard(node["id"])


def test_a_tester_that_cannot_mend_its_tests_suspends_and_can_be_resumed(fm):
    script = opening("def test_two(): pass\n", ["test_two"]).code("main", RIGHT)
    for _ in range(3):
        script.say("tester", hand_in("test_two"))
    script.say("tester", put("tests/test_calc.py", TESTS), hand_in("test_two", "test_five"))
    run = fm.run(script, status=3)
    assert branches(run)["main"]["tests"] is None
    assert "4 tries" in fm("meeting", "show", run["meeting"])["suspended"]["tester"]
    after = fm("meeting", "decide", run["meeting"], "resume", "--prompt", "Call double.")
    assert branches(after)["main"]["passes"]


def test_a_docs_run_has_no_tester_runs_the_verification_and_says_so(fm):
    fm.settings(ONE_TRY + "[tests]\nverify = ['grep -q Usage README.md']\n")
    script = Script().say("pm", spec(kind="docs", contract=[]))
    for text in ("Hello", "Usage"):
        script.say("main", put("README.md", text), SUBMIT)
    opinions = [{"criterion": 1, "status": "met", "reason": "It is on line 1."}]
    run = fm.run(script.say("pm/main-review-1", call("review_criteria", opinions=opinions)))
    assert [agent["role"] for agent in run["agents"]] == ["pm", "coder"]
    assert branches(run)["main"]["rounds"] == 2
    assert "not blind-tested" in fm.text("meeting", "show", run["meeting"])[0]
