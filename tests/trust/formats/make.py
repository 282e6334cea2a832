"""Writes the store of today's format, once, for every later version to open.

It works in a namespace of its own, so that the store holds nothing of this machine. The model's
replies are scripted.
"""

import lzma
import os
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
from folkmoot.storage.database import DATA, FORMAT
from support.board import Project, frame, saying
from support.command import Folkmoot, clear_environment
from support.files import write
from support.load import LISTENER
from support.script import RIGHT, SUBMIT, forking, online, opening, put
from support.service import Service

HERE = Path(__file__).resolve().parent
PLACE = Path("/srv")


def fill(fm):
    write(fm.repo, {"README": "A calculator.\n", "docs/名.md": "Sums.\n"})
    service = Service(fm)
    run = service.begin(forking().say("b2", put("calc.py", RIGHT), SUBMIT))
    service.api.post(f"/api/meetings/{service.meeting(run)}/notes", text="Looks right.")
    service.request(service.begin(opening().say("main", online("true")).code("main", RIGHT)))
    service.attach("listener", LISTENER)
    service.api.ask("listener", "One.")
    service.outsider("outsider")
    board = Project(service, saying({"g1-commander": [frame(confidence=0.2, questions=["Why?"])]}))
    board.add("first", type="data", assignee="outsider")
    board.add("second", type="data", depends_on=["first"])
    board.post("first", "outputs", title="Notes", content="Some notes.")
    service.api.post("/api/goals", text="Explain it.", project=board.id)
    board.until("g1", "waiting_human")
    service.api.post("/api/mail", to="outsider", title="Hello", text="A mail.")
    service.api.post("/api/lessons", text="Sums come first.")
    service.api.post(
        "/api/schedules", id="yearly", project=board.id, cron="0 3 1 1 *", title="Tidy", type="data"
    )
    service.api.post("/api/users", name="viewer", level="viewer")
    service.stop()
    fm("gc")
    fm("backup", PLACE / "backup")
    return (PLACE / "backup/store" / DATA).read_bytes()


if __name__ == "__main__":
    if (target := HERE / f"{FORMAT}.mdb.xz").exists():
        sys.exit(f"{target} is there already, and must stay as it is.")
    if not sys.argv[1:]:
        mounts = ["--dev-bind", "/", "/", "--tmpfs", PLACE, "--bind", sys.prefix, PLACE / "venv"]
        own = ["bwrap", *mounts, PLACE / "venv/bin/python", __file__, "inside"]
        sys.exit(subprocess.run(own).returncode)
    clear_environment()
    os.environ["LOGNAME"] = "owner"
    with Folkmoot(PLACE, PLACE / "repo") as fm:
        fm.program = sys.executable, "-m", "folkmoot.runtime.cli"
        target.write_bytes(lzma.compress(fill(fm)))
