"""A plugin's crash, as a person sees it on the task in a real service."""

from support.board import Project
from support.code_tasks import ROLES, code, project, service_with_roles
from support.files import write
from support.service import Service

HEAD = "import threading\nfrom folkmoot.actors import Agent\nclass Plugin(Agent):\n"
HANGS = f"{HEAD}    def on_message(self, envelope): threading.Event().wait()\n"
CANNOT_START = f"{HEAD}    def on_start(self): raise OSError('No licence.')\n"
HOLDS = f"""{HEAD}
    def on_message(self, envelope):
        self.send("board", topic="set_status", task=envelope.data["task"], status="working")
"""


def test_a_plugin_that_cannot_start_hangs_or_is_detached(fm):
    service = Service(fm, "[service]\nturn_deadline = 5\n")
    board = Project(service)

    service.attach("unlicensed", CANNOT_START, card="worker")
    board.until(board.add("offered"), "escalated")
    shown = fm.text("task", "show", "offered")[0]
    assert "unlicensed crashed on the offer" in shown and "No licence." in shown
    assert "Nobody else can take it." in shown

    service.attach("sleeper", HANGS, card="worker")
    board.until(board.add("hung", assignee="sleeper", retries=0), "escalated")
    assert "sleeper crashed on the assignment" in board.get("hung")["reason"]
    assert "5 s" in board.entries("hung", "observations")[0]["text"]

    service.attach("leaver", HOLDS, card="worker")
    board.until(board.add("left", assignee="leaver", retries=0), "working")
    fm("agent", "detach", "leaver")
    assert "leaver has left" in board.until("left", "escalated")["reason"]


def test_a_plugin_that_crashes_in_the_run_of_a_code_task(fm):
    service = service_with_roles(fm)
    crashing = "class Pm(Agent):\n    def on_assignment(self, job): raise KeyError('ticket')\n"
    write(fm.home, {"roles.py": f"{ROLES}\n{crashing}"})
    board = project(service)
    task = board.until(code(board, "a", "Set A to 1, so 1"), "waiting_human")
    crash = f"The pm of run {task['run']} crashed: KeyError: 'ticket'."
    assert task["reason"] == f"Its run's meeting is open. {crash}"
    assert [entry["text"] for entry in board.entries("a", "observations")] == [crash]
