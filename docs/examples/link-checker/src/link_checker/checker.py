"""A board worker. It reports a project's broken links, and then watches for new ones."""

import os
from pathlib import Path
from typing import Any

from folkmoot.actors import Agent, Envelope

from .links import broken_links

DAY = 86_400
SKIPPED_FOLDERS = {".git", ".venv", "venv", "node_modules"}


class LinkChecker(Agent):
    """Takes tasks of the type `links`.

    `state` holds the `claims` that await an answer and, for each of the `projects`, its latest
    task and the broken links that people know of. A timer is named after its project.
    """

    def on_start(self) -> None:
        self.join("#events/task.done")
        self.join("#events/task.cancelled")

    def on_message(self, envelope: Envelope) -> None:
        if envelope.topic == "offer":
            task = self.get(f"/api/projects/-/tasks/{envelope.data['task']}")
            if task["type"] != "links":
                self.send("board", topic="decline", task=task["id"])
                return
            claim = self.send("board", topic="claim", task=task["id"])
            self.state.setdefault("claims", {})[claim] = envelope.data
        elif envelope.topic == "assigned":  # By name, for a retry, or because it was sent back.
            self.report(envelope.data["task"], envelope.data["project"])
        elif envelope.topic == "event":
            self.on_task_ended(envelope.data["type"], envelope.data["data"])

    def on_reply(self, envelope: Envelope) -> None:
        offer = self.state.get("claims", {}).pop(envelope.answers, None)
        if offer and envelope.topic != "refused":  # Another agent may have been first.
            self.report(offer["task"], offer["project"])

    def report(self, task: str, project: str) -> None:
        self.send("board", topic="set_status", task=task, status="working")
        folder = self.folder_of(project)
        if not folder:
            reason = f"The project {project} has no folder to check."
            self.send("board", topic="set_status", task=task, status="escalated", reason=reason)
            return
        broken = check(folder)
        self.state.setdefault("projects", {})[project] = {"task": task, "known": broken}
        self.cancel(project)  # It is watched again once this report is accepted.
        report = as_list(broken) or "No link is broken.\n"
        self.send("board", topic="add_output", task=task, title="Broken links", content=report)
        summary = f"Broken links: {len(broken)}."
        self.send("board", topic="set_status", task=task, status="review", reason=summary)

    def on_task_ended(self, event: str, facts: dict[str, Any]) -> None:
        """Watch a project from when its report is accepted until that task is cancelled."""
        latest = self.state.get("projects", {}).get(facts["project"])
        if not latest or latest["task"] != facts["task"]:
            return
        if event == "task.done":
            self.remind(facts["project"], DAY)
        else:
            self.cancel(facts["project"])

    def on_timer(self, name: str) -> None:
        latest = self.state["projects"][name]
        folder = self.folder_of(name)
        if not folder:
            return
        broken = check(folder)
        if new := [link for link in broken if link not in latest["known"]]:
            news = f"Links have broken since the last check:\n{as_list(new[:50])}"
            self.send(
                "board", news, topic="add_observation", task=latest["task"], severity="critical"
            )
        latest["known"] = broken
        self.remind(name, DAY)

    def folder_of(self, project: str) -> Path | None:
        path = self.get(f"/api/projects/{project}")["path"]
        return Path(path) if os.path.isdir(path) else None


def check(folder: Path) -> list[str]:
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in SKIPPED_FOLDERS]
        paths = (Path(parent, name) for name in names)
        files += [path.relative_to(folder).as_posix() for path in paths if path.is_file()]
    broken = broken_links(files, lambda path: (folder / path).read_text("utf-8", "replace"))
    return [str(link) for link in broken]


def as_list(lines: list[str]) -> str:
    return "".join(f"- {line}\n" for line in lines)
