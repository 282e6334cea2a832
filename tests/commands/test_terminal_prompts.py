"""What a person at a real terminal is asked. The model's replies are scripted."""

import os
import pty

import pytest
from support.script import RIGHT, TESTS, Script, call, hand_in, put, spec

NAMES = ("test_two", "test_five")


class Terminal:
    def __init__(self, fm, script, *flags):
        self.ours, theirs = pty.openpty()
        arguments = (*fm.run_arguments(script), *flags)
        self.process = fm.start(*arguments, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)

    def until(self, prompt):
        """Return all that is shown up to `prompt`."""
        shown = b""
        while prompt.encode() not in shown:
            try:
                shown += os.read(self.ours, 1)
            except OSError:
                pytest.fail(f"It ended without {prompt!r}:\n{shown.decode()}")
        return shown.decode()

    def answer(self, prompt, text):
        shown = self.until(prompt)
        os.write(self.ours, f"{text}\n".encode())
        return shown

    def leave(self):
        """Put off the meeting, and return what was shown before."""
        shown = self.answer("Your decision", "later")
        self.until("folkmoot meeting decide")
        assert self.process.wait() == 0
        os.close(self.ours)
        return shown


def test_a_clarified_spec_is_shown_and_confirmed_again(fm):
    script = Script()
    versions = (("main", "Double it.", "raises TypeError"), ("v2", "Text is repeated.", "'abab'"))
    for branch, description, expected in versions:
        script.say("pm", spec(description=description, examples=["double('ab')"]))
        script.say("tester", put("tests/test_calc.py", TESTS), hand_in(*NAMES, expected=[expected]))
        script.say(branch, put("calc.py", RIGHT), call("submit", summary=".", expected=["'abab'"]))
    terminal = Terminal(fm, script)

    first = terminal.answer("Build this?", "y")
    assert "Double it." in first and "- double('ab')" in first
    assert "Text is repeated." in terminal.answer("Build this?", "y")
    assert "v2" in terminal.leave()
    assert fm("meeting", "show", fm("status")["items"][0]["run"])["recommended"] == "v2"


def test_an_empty_question_puts_the_first_open_one(fm):
    question = "Does `assert double(5) == 10` hold?"  # It quotes a test, so it waits for a person.
    script = Script().say("pm", spec())
    script.say("tester", put("tests/test_calc.py", TESTS), hand_in(*NAMES, questions=[question]))
    script.code("main", RIGHT).say("coder/ask-1", call("answer", text="It holds."))
    script.say("coder/ask-2", call("answer", text="By multiplying."))
    terminal = Terminal(fm, script, "--yes")

    assert "hold?" in terminal.answer("Your decision", "ask")
    terminal.answer("Your question (nothing puts the first open one): ", "")
    assert "main says: It holds." in terminal.answer("Your decision", "ask main")
    terminal.answer("Your question: ", "How?")
    assert "main says: By multiplying." in terminal.leave()
    asked = fm("meeting", "show", fm("status")["items"][0]["run"])["questions"]
    answered = [(each["question"], each["answer"]) for each in asked if each["answer"]]
    assert answered == [(question, "It holds."), ("How?", "By multiplying.")]
