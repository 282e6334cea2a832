"""Scripted model replies, and one small job to use them on."""

import json


def call(name, /, **args):
    return {"name": name, "args": args}


def put(path, content):
    return call("write_file", path=path, content=content)


def shell(command):
    return call("run_command", command=command)


def online(command):
    return call("run_command", command=command, network=True)


SUBMIT = call("submit", summary="Done.")
GIVE_UP = call("give_up", tried="Everything.", suggestion="Ask a person.")

RIGHT = "def double(n):\n    return n * 2\n"
WRONG = "def double(n):\n    return n + 2\n"
TESTS = """from calc import double


def test_two():
    assert double(2) == 4


def test_five():
    assert double(5) == 10
"""


def spec(**changes):
    fields = {
        "kind": "change",
        "description": "Double a number.",
        "criteria": ["It doubles."],
        "contract": [{"path": "calc.py", "signatures": "def double(n: int) -> int: ..."}],
    }
    return call("submit_spec", **fields | changes)


def hand_in(*tests, **fields):
    return call("submit_tests", tests=[{"test": test, "criterion": 1} for test in tests], **fields)


def fork(*branches):
    directions = [f"Go the way of <{branch}>" for branch in branches]
    return call("fork", observed="It fails.", tried="Adding.", cause="Sums.", directions=directions)


class Script:
    def __init__(self):
        self.lines = []

    def say(self, who, *calls, **fields):
        """One reply. `who` is pm, tester, a coder's branch, or ROLE/NAME for a consulted copy."""
        who = who if "/" in who else f"{who}/main" if who in ("pm", "tester") else f"coder/{who}"
        agent, branch = who.split("/")
        self.lines.append({"agent": agent, "branch": branch, "calls": list(calls), **fields})
        return self

    def code(self, branch, source):
        return self.say(branch, put("calc.py", source), SUBMIT)

    def save(self, path):
        path.write_text("".join(json.dumps(line) + "\n" for line in self.lines))
        return f"replay:{path}"


def opening(tests=TESTS, names=("test_two", "test_five")):
    """The pm's and the tester's parts."""
    script = Script().say("pm", spec())
    return script.say("tester", put("tests/test_calc.py", tests), hand_in(*names))


def passing():
    return opening().code("main", RIGHT)


def forking():
    """The main line fails. Of its two branches, b1 passes and b2 gives up."""
    script = opening().code("main", WRONG).say("main", fork("b1", "b2"))
    return script.code("b1", RIGHT).say("b2", GIVE_UP)
