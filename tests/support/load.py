"""A mixed load on a real service. Each job knows its outcome. The model's replies are scripted."""

import itertools
import threading
import traceback

from folkmoot.runtime.client import Client, Error

from .board import finish, saying
from .files import picture, write
from .script import RIGHT, forking, online, opening, put, shell

SETTINGS = "[service]\nrate = 100000\n"
LISTENER = """from folkmoot.actors import Agent


class Plugin(Agent):
    def on_message(self, envelope):
        self.state["heard"] = self.state.get("heard", 0) + 1
        self.state["last"] = self.text(envelope)
        self.reply(envelope, str(self.state["heard"]))
"""
FORKED = {
    "main": ("fork", {"passed": 1, "failed": 1}),
    "b1": ("review", {"passed": 2, "failed": 0}),
    "b2": ("technical", None),
}
CUT_OFF = "Interrupted, outcome unknown"


class Load:
    """`acknowledged` holds, by table, texts that exactly one of its records must contain."""

    def __init__(self, service, pause):
        self.service, self.folder, self.pause = service, service.fm.folder, pause
        self.api = Client(service.url, service.token)
        self.acknowledged, self.faults, self.done = [], [], []
        self.heard = 0
        self._numbers, self._stop, self._threads = itertools.count(1), threading.Event(), []
        service.attach("listener", LISTENER)
        self.worker = service.outsider("outsider")
        for client in (self.api, self.worker):
            client.get("/api/me")  # From now on it waits for a service that is away.

    def start(self):
        for jobs in (
            [self.forked_run, self.approved_run],
            [self.claimed_task, self.worked_task],
            [self.messages, self.upkeep],
        ):
            self._threads.append(threading.Thread(target=self._repeat, args=[jobs], daemon=True))
            self._threads[-1].start()

    def finish(self, seconds=180):
        """Let every job that has begun come to its end."""
        self._stop.set()
        for thread in self._threads:
            thread.join(seconds)
            assert not thread.is_alive(), f"A job never ended. See {self.folder}."
        assert not self.faults, self.faults[0]

    def _repeat(self, jobs):
        for job in itertools.cycle(jobs):
            try:
                job(f"j{next(self._numbers)}")
            except Exception:
                self.faults.append(traceback.format_exc())
                return
            self.done.append(job.__name__)
            if self._stop.wait(self.pause):
                return

    def _said(self, table, path, field="text", who=None, **fields):
        mark = f"mark-{next(self._numbers)}-end"
        result = (who or self.api).post(path, **{field: mark} | fields)
        self.acknowledged.append((table, mark))
        return result

    def _until(self, look):
        while not (seen := look()):
            threading.Event().wait(0.2)
        return seen

    def _errand(self, path, **fields):
        """None if a kill cut it off: an errand is not begun again unasked."""
        try:
            return self.api.post(path, **fields)
        except Error as error:
            if CUT_OFF not in error.message:
                raise
        return None

    def _begin(self, name, script):
        write(repo := self.folder / name, {"README": name})
        model = script.save(self.folder / f"{name}.jsonl")
        fields, run = {"repo": str(repo), "model": model}, None
        while not run:
            try:
                run = self._said("run", "/api/runs", "requirement", **fields)["run"]
            except Error as error:
                if CUT_OFF not in error.message:
                    raise
        return repo, run

    def _settled(self, run):
        return self._until(lambda: (view := self.api.get(f"/api/runs/{run}"))["meeting"] and view)

    def forked_run(self, name):
        many = [put(f"data/{n}", name) for n in range(8)]
        script = forking()
        next(line for line in script.lines if line["branch"] == "b1")["calls"][:0] = many
        repo, run = self._begin(name, script)
        view = self._settled(run)
        assert {b["id"]: (b["suspension"], b["tests"]) for b in view["branches"]} == FORKED, view
        self._said("note", f"/api/meetings/{view['meeting']}/notes")
        self.api.post(f"/api/meetings/{view['meeting']}/decisions", decision="accept", target="b1")
        before = picture(repo)
        for form in ("files", "undo", "files"):
            was = picture(repo)
            while not self._errand(f"/api/runs/{run}/apply", form=form) and picture(repo) == was:
                pass
            if form == "undo":
                assert picture(repo) == before
            else:
                assert (repo / "calc.py").read_text() == RIGHT
                assert [file.read_text() for file in (repo / "data").iterdir()] == [name] * 8

    def approved_run(self, name):
        calls = shell("sleep 600 & echo once >> log; sleep 0.7"), online("true")
        _, run = self._begin(name, opening().say("main", *calls).code("main", RIGHT))
        asked = self._until(lambda: self.api.get(f"/api/runs/{run}")["approvals"])[0]
        self.api.post(f"/api/approvals/{asked['id']}", answer="allow")
        (main,) = self._settled(run)["branches"]
        assert main["passes"], main
        try:
            assert self.api.pull(f"{main['snapshot']}#log") == "once\n"
        except Error:
            steps = self.api.get(f"/api/snapshots/{main['snapshot']}/trace")["steps"]
            assert CUT_OFF in str(steps)

    def _project(self, name, **fields):
        write(self.folder / name, {"README": name})
        self.api.post("/api/projects", id=name, path=str(self.folder / name), **fields)
        return f"/api/projects/{name}/tasks"

    def claimed_task(self, name):
        tasks = self._project(name)
        self._said("task", tasks, "title", id=name, assignee="outsider", type="data")
        self._said("task", tasks, "title", id=f"{name}-next", depends_on=[name])
        task = f"{tasks}/{name}"
        self._until(lambda: self.api.get(task)["status"] == "claimed")
        self.worker.post(f"{task}/status", status="working")
        for _ in range(3):
            self._said("task-entry", f"{task}/comments", who=self.worker)
        self._said("task-entry", f"{task}/outputs", "title", self.worker, content=name)
        self._said("letter", "/api/mail", to="outsider", title="A mail")
        assert self.api.get(task)["assignee"] == "outsider"
        for id in (f"{name}-next", name):
            self.api.post(f"{tasks}/{id}/status", status="cancelled")
        self.worker.acknowledge(*self.worker.receive(0))

    def worked_task(self, name):
        script = saying({f"{name}-writer": [put("a.md", name), finish()]})
        tasks = self._project(name, model=script.save(self.folder / f"{name}.jsonl"))
        self._said("task", tasks, "title", id=name, type="docs")

        def reaches(status):
            task = self.api.get(f"{tasks}/{name}")
            assert task["status"] not in ("escalated", "failed"), task
            return task["status"] == status and (status == "done" or task["yours"])

        self._until(lambda: reaches("review"))
        self.api.post(f"{tasks}/{name}/status", status="done")
        self._until(lambda: reaches("done"))
        while not self._errand(f"/api/projects/{name}/apply"):
            pass
        assert (self.folder / name / "a.md").read_text() == name

    def messages(self, name):
        for _ in range(5):
            self.heard += 1
            answer = self.api.ask("listener", name, wait=60)
            assert answer.text == str(self.heard), (answer, self.heard)

    def upkeep(self, name):
        ref = self.api.share([name])
        self.api.post("/api/store/gc")
        assert self.api.pull(ref) == [name]
