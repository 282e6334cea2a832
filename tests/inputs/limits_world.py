"""A runtime to go past limits in."""

import itertools
import json
import os

from folkmoot.actors.agents.control_tools.reports import Spec
from folkmoot.actors.board.tasks.records import TASKS
from folkmoot.actors.kernel.envelope import Envelope, encode, topic_of
from folkmoot.actors.kernel.instructions import Put
from folkmoot.actors.settings import runner_profiles
from folkmoot.actors.settings.run import RunSettings, Sandbox, Tests
from folkmoot.actors.verdicts import specs
from folkmoot.actors.verdicts.records import Baseline
from folkmoot.actors.verdicts.runners.runner import Runner
from folkmoot.runtime.config import cards
from folkmoot.runtime.connection.local import LocalConnection
from folkmoot.runtime.operations.catalog import OPERATIONS, build
from folkmoot.storage.content import trees
from kinds import KINDS
from msgspec.structs import replace
from support.bench import new_job, use_tool
from support.files import write

WORDS = [f"w{n}" for n in range(300)]
UNCONFINED = Sandbox(enabled=False)


def x(count):
    return "x" * count


class World:
    def __init__(self, root):
        self.link, self._root, self._numbers = (
            LocalConnection(root / "home"),
            root,
            itertools.count(),
        )
        self.runtime = self.link.try_to_own().runtime
        self.store = self.runtime.store
        self.me = self.runtime.kernel.register_person("human://tester", cards.shipped("owner"))
        self.op("AddAgent", id="bot")

    def folder(self, files=()):
        (path := self._root / f"{next(self._numbers)}").mkdir()
        return write(path, dict(files))

    def sparse(self, name="f", size=5 << 30):
        os.truncate((folder := self.folder({name: ""})) / name, size)
        return folder

    def op(self, name, agent="", /, **fields):
        return self.link.call(build(OPERATIONS[name], fields, strict=True), agent)

    def commit(self, *instructions):
        self.runtime.kernel.submit(self.me, list(instructions))

    def read(self, kind, text):
        return KINDS[kind].of(self.folder(), text)

    def read_huge(self, kind):
        name, read, _ = KINDS[kind]
        return read(folder := self.sparse(name), folder / name)

    def tree(self, files):
        return trees.update(
            self.store, "", {p.encode(): trees.put_bytes(self.store, d) for p, d in files.items()}
        )

    def runner(self, **tests):
        setup = RunSettings(repo=str(self.folder()), tests=Tests(**tests), sandbox=UNCONFINED)
        return Runner(self.store, self.runtime.workspaces, self.runtime.home, setup, new_job())

    def tool(self, name, folder=None, **args):
        return use_tool(self.store, folder or self.folder(), name, json.dumps(args), "").output

    def spec(self, **fields):
        spec = replace(Spec("change", "Do.", ["It does."], []), **fields)
        return specs.check(spec, "", runner_profiles.shipped("pytest"), Baseline(), True)[1]

    def task(self, **fields):
        return self.op("AddTask", **{"project": "-", "title": "Do"} | fields).id

    def task_with(self, **fields):
        """As if that had been added one by one."""
        id = self.task()
        with self.store.read() as txn:
            task = TASKS.get(txn, id)
        self.commit(Put(TASKS, id, replace(task, **fields)))
        return id

    def on_task(self, operation, had, **fields):
        return self.op(operation, project="-", task=self.task_with(**had), **fields)


def envelope_of(body):
    sent = {"id": "a", "time": 0, "sender": "a", "recipient": "b", "kind": body.KIND}
    return Envelope(**sent, topic=topic_of(type(body)), body=encode(body))
