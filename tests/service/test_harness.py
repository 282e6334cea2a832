import json

import pytest
from folkmoot.actors import Agent
from folkmoot.runtime.client import Error
from folkmoot.runtime.harness import Harness


class Clerk(Agent):
    def on_start(self):
        self.state["starts"] = self.state.get("starts", 0) + 1

    def on_message(self, envelope):
        text = self.text(envelope)
        match envelope.topic:
            case "keep":
                self.write("notes/kept.txt", text)
            case "find":
                self.use("search_files", pattern=text, then=self.answer)
            case "run":
                self.use("run_command", command=text, then=self.answer)
            case "think":
                self.ask_model(text, then=self.answer)
            case "later":
                self.state["caller"] = envelope.sender
                self.remind("never", 0.1)
                self.cancel("never")
                self.remind(text, 0.2)
            case "read":
                self.reply(envelope, self.read(text))

    def answer(self, envelope, result):
        self.reply(envelope, result.output)

    def on_timer(self, name):
        self.send(self.state["caller"], name)


def test_state_and_workspace_outlive_a_restart():
    with Harness(Clerk) as clerk:
        clerk.tell("a needle", topic="keep")
        clerk.restart()
        assert clerk.state == {"starts": 2}
        assert "notes/kept.txt" in clerk.ask("needle", topic="find")


@pytest.mark.sandbox
def test_a_command_changes_the_workspace():
    with Harness(Clerk) as clerk:
        clerk.ask("echo made > made.txt", topic="run")
        assert clerk.ask("made.txt", topic="read") == "made\n"


def test_timers_ring_unless_cancelled():
    with Harness(Clerk) as clerk:
        clerk.tell("tea", topic="later")
        assert [message.text for message in clerk.received(wait=30)] == ["tea"]


def test_it_asks_the_model_of_its_card(tmp_path):
    (tmp_path / "r.jsonl").write_text(json.dumps({"agent": "plugin", "text": "Scripted."}))
    with Harness(Clerk, model=f"replay:{tmp_path}/r.jsonl") as clerk:
        assert clerk.ask("Well?", topic="think") == "Scripted."


def test_a_crash_is_raised_with_its_cause():
    with Harness(Clerk) as clerk, pytest.raises(Error, match="not a path inside"):
        clerk.tell("../outside", topic="read")
