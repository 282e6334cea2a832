"""Takes the board's turns one by one, on a real store, with no router and no threads.

A test plays everyone else. It sends what people and agents would send, gives effects their
results and lets timers fire. What it reports in the name of a built-in worker is scripted.
"""

from itertools import count

from folkmoot.actors.agents.messages import Assign, Reported, Steer
from folkmoot.actors.agents.steers import READ
from folkmoot.actors.board import messages as m
from folkmoot.actors.board.actor import BEHAVIOUR, BoardActor
from folkmoot.actors.board.records import ADDRESS, BUILTIN_WORKERS, PROJECTS
from folkmoot.actors.board.tasks.definition import TaskDefinition
from folkmoot.actors.board.tasks.entries import ENTRIES, NOTICES
from folkmoot.actors.board.tasks.records import TASKS
from folkmoot.actors.kernel import documents
from folkmoot.actors.kernel.envelope import ROUTER, Envelope, Event, Refused, encode, topic_of
from folkmoot.actors.kernel.instructions import Cancel, Delete, Put, Remind, Send, Spawn, Start
from folkmoot.actors.kernel.records import ACTORS, OUTSIDE, PERSON, RUN_ACTORS, Registration
from folkmoot.actors.safety.approvals import Answer
from folkmoot.actors.settings.run import HOME, RUN_SETTINGS, Board, RunSettings
from folkmoot.runtime.config import cards
from folkmoot.storage.content import trees
from msgspec.structs import replace

OWNER = "human://owner"
SERVICE_ID = "service"


class RefusedError(Exception):
    """The board's answer was a refusal."""

    def __init__(self, refusal):
        super().__init__(f"{refusal.reason} {refusal.hint}")
        self.refusal = refusal


class BoardDriver:
    def __init__(self, store):
        self.store = store
        self.now = 1_000_000.0
        self.instructions = []  # Those of the last turn.
        self.effects = {}  # The requests that are running, by slot.
        self.timers = {}  # When each is due, by slot.
        self.assignments = {}  # The last that each task's built-in worker was sent.
        self.unread = {}  # The steers that each task's built-in worker was sent.
        self._actor = BoardActor(store, lambda: SERVICE_ID, lambda address: None)
        self._me = Registration(ADDRESS, BEHAVIOUR, cards.shipped("board"))
        self._state = None
        self._ids = count(1)
        self.configure()
        self._register(Registration(OWNER, PERSON, cards.shipped("owner")))

    # Setting the scene.

    def configure(self, *workers, **limits):
        """Set the board's limits, and the shipped cards that are its built-in workers."""
        self.settings = RunSettings(repo="/workspace", board=Board(free_mib=0, **limits))
        with self.store.write() as txn:
            RUN_SETTINGS.put(txn, HOME, self.settings)
            BUILTIN_WORKERS.put(txn, "", {name: cards.load_for_board(name) for name in workers})
            BUILTIN_WORKERS.put(txn, "chair", {"chair": cards.shipped("chair")})

    def attach(self, name, handles=(), **temperament):
        card = cards.shipped("worker")
        card = replace(card, handles=handles, temperament=replace(card.temperament, **temperament))
        self._register(Registration(name, OUTSIDE, card))

    def serve(self):
        """Start a service, without which the board hands nothing out."""
        self.send(m.Serve(), id=SERVICE_ID)

    def _register(self, actor):
        with self.store.write() as txn:
            ACTORS.put(txn, actor.address, actor)
            RUN_ACTORS.put(txn, f"{actor.run}|{actor.address}", actor.address)

    # One turn.

    def send(self, body, by=OWNER, **fields):
        """Take one turn and commit it. Return the board's answer, or raise its refusal."""
        fields.setdefault("id", f"envelope{next(self._ids)}")
        envelope = Envelope(
            time=self.now,
            sender=by,
            recipient=ADDRESS,
            kind=body.KIND,
            topic=topic_of(type(body)),
            body=encode(body),
            **fields,
        )
        turn = self._actor.turn(self._me, self._state, envelope)
        self._state = turn.state
        self.instructions = turn.instructions
        self._carry_out(turn.instructions)
        answer = next((s.body for s in self.issued(Send) if s.answers == envelope.id), None)
        if isinstance(answer, Refused):
            raise RefusedError(answer)
        return answer

    def _carry_out(self, instructions):
        with self.store.write() as txn:
            for instruction in instructions:
                match instruction:
                    case Put(table=table, key=key, record=record):
                        table.put(txn, key, record)
                    case Delete(table=table, key=key):
                        table.delete(txn, key)
                    case Spawn(address=address, behaviour=behaviour, card=card, run=run):
                        parent = ADDRESS if instruction.parent is None else instruction.parent
                        actor = Registration(address, behaviour, card, run, parent=parent)
                        ACTORS.put(txn, address, actor)
                    case Start(slot=slot, request=request):
                        self.effects[slot] = request
                    case Remind(slot=slot, seconds=seconds):
                        self.timers[slot] = self.now + seconds
                    case Cancel(slot=slot):
                        self.effects.pop(slot, None)
                        self.timers.pop(slot, None)
                    case Send(body=Assign(), to=worker):
                        self.assignments[worker.rpartition("/")[2]] = instruction
                    case Send(body=Steer(), to=worker):
                        self.unread.setdefault(worker.rpartition("/")[2], []).append(instruction)

    # What people and attached agents do.

    def file(self, id, by=OWNER, parent="", project="", pipeline=None, **definition):
        definition = TaskDefinition(**{"title": id, **definition})
        filing = m.FileTask(
            definition=definition, id=id, parent=parent, project=project, pipeline=pipeline
        )
        self.send(filing, by)

    def change(self, id, by=OWNER, **changes):
        self.send(m.ChangeTask(task=id, changes=changes), by)

    def move(self, id, status, by=OWNER, **fields):
        self.send(m.SetStatus(task=id, status=status, **fields), by)

    def claim(self, id, by):
        self.send(m.Claim(task=id), by)

    def start(self, id, by):
        if self.status(id) == "pending":
            self.claim(id, by)
        if self.status(id) == "claimed":
            self.move(id, "working", by)

    def hand_in(self, id, by, **fields):
        self.start(id, by)
        self.send(m.AddOutput(task=id, title="Result", content="Here."), by)
        self.move(id, "review", by, **fields)

    def complete(self, id):
        """Have the owner do a task, and make it done."""
        self.start(id, OWNER)
        self.move(id, "done")

    def answer(self, id, outcome, text=""):
        self.send(Answer(request=self.task(id).work.checkpoint, outcome=outcome, text=text))

    # What the router and the built-in workers do.

    def end_effect(self, slot, result):
        del self.effects[slot]
        self.send(result, ROUTER, slot=slot)

    def pass_checks(self, id):
        self.end_effect(f"check/{id}", m.Checked([]))

    def fire(self, slot):
        """Let the time pass until a timer is due."""
        self.now = max(self.now, self.timers.pop(slot))
        self.send(m.Due(), ROUTER, slot=slot)

    def launch(self, id):
        """Give a task's launch its result: the empty tree, and nothing more to tell."""
        line = self.effects[f"launch/{id}"].line
        background = self._publish(m.Background(guardrails={}, lessons=[], skills={}))
        team = {role: cards.shipped(role) for role in ("manager", "chair")}
        prepared = self._publish(m.Prepared(self.settings, team, background))
        self.end_effect(f"launch/{id}", m.Launched(trees.EMPTY, line, line, prepared))

    def acknowledge(self, reader, *receipts):
        for receipt in receipts:
            event = Event(1, READ, self.now, "", "", reader, "", {"receipt": receipt})
            self.send(event, ROUTER)

    def read_steers(self, id):
        """Have a task's built-in worker read its steers, and return their texts."""
        if f"launch/{id}" in self.effects:
            self.launch(id)
        sent = self.unread.pop(id, [])
        for send in sent:
            self.acknowledge(send.to, send.body.receipt)
        return [send.body.text for send in sent]

    def report(self, id, call, tree=trees.EMPTY, reads=True):
        """End the assignment of a task's built-in worker with a scripted tool call."""
        if f"launch/{id}" in self.effects:
            self.launch(id)
        if reads:
            self.read_steers(id)
        assignment = self.assignments[id]
        report = Reported(call.NAME, tree, "")
        self.send(report, assignment.to, answers=assignment.id, ref=self._publish(call))

    def _publish(self, document):
        return documents.publish(self.store, "", "board", document)

    # What there is to see.

    def read(self, table, key):
        with self.store.read() as txn:
            return table.get(txn, key)

    def task(self, id):
        return self.read(TASKS, id)

    def project(self, id):
        return self.read(PROJECTS, id)

    def status(self, id):
        return self.task(id).status

    def entries(self, id, kind):
        with self.store.read() as txn:
            return [entry for entry in ENTRIES.values(txn, f"{id}|") if isinstance(entry, kind)]

    def notices(self):
        with self.store.read() as txn:
            return [(notice.kind, notice.task) for notice in NOTICES.values(txn)]

    def issued(self, kind):
        """Return the last turn's instructions of one kind."""
        return [instruction for instruction in self.instructions if isinstance(instruction, kind)]

    def recipients(self, kind):
        """Return who was sent a message of this kind in the last turn."""
        return [send.to for send in self.issued(Send) if isinstance(send.body, kind)]
