"""Markers are planted on each side, and every request that reaches the server is searched."""

import pytest
from support.files import write
from support.script import (
    RIGHT,
    SUBMIT,
    WRONG,
    Script,
    call,
    fork,
    hand_in,
    put,
    shell,
    spec,
)

pytestmark = pytest.mark.sandbox
IN_TESTS, IN_CODE = "planted_in_tests_7f3a", "planted_in_code_91c2"
TESTS = f'''"""{IN_TESTS}"""
import sys
from calc import double

SOURCE = open(__file__).read()  # {IN_TESTS}


def test_plain():
    {IN_TESTS} = 5
    assert double({IN_TESTS}) == 10  # {IN_TESTS}


def test_prints():
    print(SOURCE, open("calc.py").read())
    print(SOURCE, file=sys.stderr)
    assert double(5) == 10


def test_quotes():
    assert double(5) == 10, SOURCE + open("calc.py").read()


def test_compares():
    assert double(5) == 10 or SOURCE == "other"


def test_raises():
    if double(5) != 10:
        raise RuntimeError(SOURCE)
'''
NAMES = hand_in("test_plain", "test_prints", "test_quotes", "test_compares", "test_raises")


def looking_for(marker, fm):
    pattern = marker[:9] + ".*" + marker[-2:]  # The marker itself would be in the request.
    return (
        call("search_files", pattern=pattern),
        shell(f"grep -rah '{pattern}' . .. /tmp {fm.home} 2>/dev/null | head"),
        call("read_file", path="tests/test_calc.py"),
        call("read_file", path="calc.py"),
    )


def test_neither_side_learns_the_others_source(fm, provider, kind):
    model = {"bubblewrap": "openai:scripted", "landlock": "anthropic:scripted"}[kind]
    script = Script().say("pm", spec())
    script.say("tester", put("tests/test_calc.py", f"def test_plain(:  # {IN_TESTS}"), NAMES)
    script.say("tester", *looking_for(IN_CODE, fm))
    script.say("tester", put("tests/test_calc.py", TESTS), NAMES)
    script.code("main", f"# {IN_CODE}\n{WRONG}").say("main", fork("b1", "b2"))
    script.code("b1", f"def double(n:  # {IN_CODE}").say("b1", *looking_for(IN_TESTS, fm))
    script.code("b1", RIGHT)
    script.code("b2", f"def double(n):\n    raise KeyError('{IN_CODE}')\n").say("b2", SUBMIT)
    # The tester looks only once the coder has written.
    reached, release = provider.hold(("tester", "main", 1))
    process = fm.start(*fm.run_arguments(provider.serve(fm, script, model)))
    assert reached.wait(120)
    run = fm("status")["items"][0]["run"]
    while not any(a.get("summary") == "submit" for a in fm("log", run)["items"]):
        assert process.poll() is None
    release.set()
    fm.finish(process)

    coder, tester = ("".join(r.text for r in provider.sent_for(x)) for x in ("coder", "tester"))
    assert IN_CODE in coder and IN_TESTS in tester
    assert IN_TESTS[-10:] not in coder and IN_CODE[-10:] not in tester
    for told in ("test_plain", "It doubles.", "assert 7 == 10", "SyntaxError", "at calc.py:2"):
        assert told in coder
    siblings = "".join(r.text for r in provider.requests if r.place[1] == "b1")
    assert "raise KeyError" not in siblings
    assert f"  {kind}: " in fm.text("meeting", "show", run)[0]


def test_a_strict_card_withholds_the_starting_code_too(fm, repo, provider):
    write(repo, {"calc.py": f"# {IN_CODE}\n", "other.py": f"def {IN_CODE}(): ...\n"})
    script = Script().say("pm", spec()).say("tester", *looking_for(IN_CODE, fm))
    script.say("tester", put("tests/test_calc.py", TESTS), NAMES).code("main", RIGHT)
    fm.run(provider.serve(fm, script), "--agent", "strict-tester")
    heard = provider.sent_for("tester")[-1].text
    assert "NotImplementedError" in heard and IN_CODE not in heard
    assert f"other.py (1 line): {IN_CODE}" in provider.sent_for("pm")[0].text
    assert "other.py" not in heard
