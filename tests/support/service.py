"""A real `folkmoot serve` on a free loopback port."""

import json
import signal
import time
from contextlib import contextmanager

import httpx2
from folkmoot.runtime.client import Client
from prometheus_client.parser import text_string_to_metric_families

TOKEN = "a-token-for-these-tests-only"
SHOUTER = """from folkmoot.actors import Agent, Envelope


class Shouter(Agent):
    def on_message(self, envelope: Envelope) -> None:
        self.reply(envelope, self.text(envelope).upper())
"""


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def eventually(look, seconds=90):
    """For what announces itself with no event, such as a gauge."""
    deadline = time.monotonic() + seconds
    while not (seen := look()):
        assert time.monotonic() < deadline, f"It never came to that: {look}"
        time.sleep(0.05)
    return seen


class Service:
    """`api` raises on a refusal, and `http` gives the bare response. Both are the owner's."""

    def __init__(self, fm, settings="", token=TOKEN):
        self.fm, self.token, self._given = fm, token, token
        self._log = fm.folder / "service.log"
        fm.settings(settings)
        self.start()

    def launch(self, port):
        self.fm.env["FOLKMOOT_TOKEN"] = self._given
        with self._log.open("a") as log:
            self.process = self.fm.start("serve", "--port", port, "--json", stderr=log)
        del self.fm.env["FOLKMOOT_TOKEN"]

    def start(self, port=0):
        self.launch(port)
        said = ""
        while not said.rstrip().endswith("}"):
            line = self.process.stdout.readline()
            assert line, self._log.read_text()
            said += line
        self.said = json.loads(said)
        assert "url" in self.said, self.said
        self.url, self.token = self.said["url"], self.said["token"] or self.token
        self.api = Client(self.url, self.token)
        self.http = httpx2.Client(base_url=self.url, headers=bearer(self.token), timeout=90)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        assert self.process.wait() == (-how if how == signal.SIGKILL else 0), self._log.read_text()

    def restart(self, how=signal.SIGTERM):
        self.stop(how)
        self.start(self.url.rpartition(":")[2])

    def log(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()]

    @contextmanager
    def stream(self, path="/api/events", headers=None, **query):
        """Yields what the stream's `data:` lines hold."""
        with self.http.stream("GET", path, params=query, headers=headers) as response:
            assert response.status_code == 200, response.read()
            yield (json.loads(x[6:]) for x in response.iter_lines() if x.startswith("data: "))

    def event(self, type, where=lambda event: True, **query):
        """The first that fits, past or future."""
        with self.stream(type=type, **{"after": 0} | query) as events:
            return next(filter(where, events))

    def begin(self, script, settings=None, **fields):
        model = script.save(self.fm.folder / f"replies-{time.monotonic_ns()}.jsonl")
        if settings:
            fields["choices"] = {"flags": settings}
        fields = {"requirement": "Double a number.", "repo": str(self.fm.repo)} | fields
        return self.api.post("/api/runs", model=model, **fields)["run"]

    def meeting(self, run):
        return self.event("meeting.opened", run=run)["data"]["meeting"]

    def settled(self, run):
        """The run, once it waits for a decision."""
        while not (step := self.api.get(f"/api/runs/{run}/follow"))["settled"]:
            pass
        return step["view"]

    def decide(self, run, decision, **fields):
        return self.api.post(f"/api/meetings/{run}/decisions", decision=decision, **fields)

    def request(self, run):
        """The permission request that the run comes to wait on."""
        return eventually(lambda: self.api.get(f"/api/runs/{run}")["approvals"])[0]

    def answer(self, request, answer, **fields):
        return self.api.post(f"/api/approvals/{request['id']}", answer=answer, **fields)

    def attach(self, id, source, name="Plugin", card="plugin"):
        (path := self.fm.folder / f"{id}.py").write_text(source)
        return self.api.post("/api/agents", id=id, source=f"{path}:{name}", card=card)

    def outsider(self, id, card="worker"):
        return Client(self.url, self.api.post("/api/agents", id=id, card=card)["token"])

    def agents(self):
        return {agent["id"]: agent for agent in self.api.get("/api/agents")["items"]}

    def audit(self, **query):
        with_all = self.api.get("/api/log", limit=1000, **query)
        assert not with_all["next"]
        return with_all["items"]

    def heard(self, snapshot):
        steps = self.api.get(f"/api/snapshots/{snapshot}/trace")["steps"]
        return "\n".join(m.get("text", "") for step in steps for m in step["messages"])

    def metric(self, name, **labels):
        """The sum of its series that have these labels."""
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [s for family in families for s in family.samples if s.name == f"folkmoot_{name}"]
        values = [s.value for s in samples if labels.items() <= s.labels.items()]
        assert values, f"No series is called {name}{labels}."
        return sum(values)
