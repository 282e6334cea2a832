"""Hands envelopes to a run's actors, one turn at a time, over a real store.

No agent, effect or chair runs here. A test scripts what each of them would send.
"""

import itertools

import msgspec
from folkmoot.actors.agents.control_tools.reports import Covers, Spec, SubmitTests
from folkmoot.actors.agents.messages import ACTIVITY, Activity, Assign, AssignmentFailed, Reported
from folkmoot.actors.board.main_line.abandoning import refuse_to_give_up
from folkmoot.actors.kernel import documents
from folkmoot.actors.kernel.envelope import ROUTER, Envelope, Notice, SystemMessage, topic_of
from folkmoot.actors.kernel.instructions import Announce, Put, Send, Start
from folkmoot.actors.kernel.records import Registration
from folkmoot.actors.meetings.records import MEETINGS, Convene, Decide, Meeting, Opened
from folkmoot.actors.runs.branches.records import Disputed
from folkmoot.actors.runs.manager import BranchManager
from folkmoot.actors.runs.messages import Begin, ResumeWithSettings, Round, RoundOver
from folkmoot.actors.runs.records import ROLES, Run
from folkmoot.actors.runs.spec.carrying import carry_work
from folkmoot.actors.runs.spec.folder import FolderFacts, FolderRead, ReadFolder
from folkmoot.actors.settings.run import RunSettings
from folkmoot.actors.verdicts import specs
from folkmoot.actors.verdicts.effects import BaselineRan, BranchTested, SpecReady, SuiteReady
from folkmoot.actors.verdicts.records import Baseline, Suite, Verdict
from folkmoot.runtime.config import cards
from folkmoot.storage.content import trees

RUN = "r"
PERSON = "person/ada"
OWNER = ["review", "technical", "cognitive", "risk", "spec", "run", "edits", "escalated"]
BLIND_TEST = "tests/test_double.py::test_two"
EXISTING_TEST = "tests/test_half.py::test_half"
# The stages that most tests have no use for are off, until a test turns them on.
QUIET = {
    "repo": "/repo",
    "spec": {"align": False},
    "meetings": {"explain": False, "questions": False},
    "tests": {"runner": "pytest"},
    "appraise": False,
}


def settings(**changes):
    return msgspec.convert(QUIET | changes, RunSettings)


def team():
    return {role: cards.shipped(role) for role in (*ROLES, "branch")}


def a_spec(**changes):
    fields = {"kind": "change", "description": "Double n.", "criteria": ["It doubles."]}
    return Spec(**fields | changes, contract=[])


class Output(list):
    """The instructions of one turn."""

    def of(self, kind):
        return [instruction for instruction in self if isinstance(instruction, kind)]

    def sent(self, body):
        """The bodies of that type, by recipient."""
        return {send.to: send.body for send in self.of(Send) if isinstance(send.body, body)}

    def started(self, request):
        """The effects of that type, by slot."""
        starts = self.of(Start)
        return {each.slot: each.request for each in starts if isinstance(each.request, request)}

    @property
    def tasks(self):
        """The task of each assignment, by recipient."""
        return {to: assign.task for to, assign in self.sent(Assign).items()}

    @property
    def rounds(self):
        """The task of each round, by branch. It is "test" for a round without the coder."""
        return {to.rpartition("/")[2]: work.summary() for to, work in self.sent(Round).items()}

    @property
    def events(self):
        return [event.type for event in self.of(Announce)]

    @property
    def notices(self):
        return "\n".join(send.body.text for send in self.of(Send) if isinstance(send.body, Notice))


class Driver:
    """Takes one actor's turns, and commits its state and its records as the router would."""

    def __init__(self, store, behaviour, address):
        self.store = store
        self.behaviour = behaviour
        card = cards.shipped(address.partition("/")[0])
        self.me = Registration(address=address, behaviour=card.role, card=card, run=RUN)
        self.state = None
        self.clock = itertools.count(1)
        self.last_sent = {}  # By recipient and type of body.

    def receive(self, body, sender=PERSON, **header):
        time = next(self.clock)
        envelope = Envelope(
            id=f"e{time}",
            time=time,
            sender=ROUTER if isinstance(body, SystemMessage) else sender,
            recipient=self.me.address,
            kind=body.KIND,
            topic=topic_of(type(body)),
            body=msgspec.json.encode(body),
            run=RUN,
            **header,
        )
        turn = self.behaviour.turn(self.me, self.state, envelope)
        self.state = turn.state or self.state
        output = Output(turn.instructions)
        with self.store.write() as txn:
            for put in output.of(Put):
                put.table.put_encoded(txn, put.key, put.data)
        self.last_sent |= {(send.to, type(send.body)): send for send in output.of(Send)}
        return output

    def publish(self, value):
        return documents.publish(self.store, RUN, "evidence", value)

    def tree(self, files, base=trees.EMPTY):
        entries = {p.encode(): trees.put_bytes(self.store, t.encode()) for p, t in files.items()}
        return trees.update(self.store, base, entries)

    def report(self, address, report, tree=None):
        """The agent at `address` ends its assignment with `report`."""
        send = self.last_sent[address, Assign]
        reported = Reported(report.NAME, tree or send.body.tree, f"context of {address}")
        return self.receive(reported, address, answers=send.id, ref=self.publish(report))

    def fail(self, address, **fields):
        """The agent at `address` ends its assignment with no result."""
        send = self.last_sent[address, Assign]
        failure = AssignmentFailed(
            "No idea.", "", send.body.tree, f"context of {address}", **fields
        )
        return self.receive(failure, address, answers=send.id)


class ManagerDriver(Driver):
    """Each method sends what one step of a run would, and returns the last turn's output."""

    def __init__(self, store):
        super().__init__(store, BranchManager(store, refuse_to_give_up), f"manager/{RUN}")
        self.start = self.tree({"calc.py": "def half(n): ...\n"})
        self.folder = self.start  # The person's files. With None, a test answers `ReadFolder`.
        self.applied = set()  # The trees that `apply` has written there.

    def receive(self, body, sender=PERSON, **header):
        output = super().receive(body, sender, **header)
        request = output.started(ReadFolder).get("folder")
        if request and self.folder is not None:
            carried = carry_work(self.store, request.work, self.folder, self.applied)
            facts = FolderFacts.of(self.run.settings)
            read = FolderRead(tree=self.folder, facts=facts, carried=carried)
            output += self.receive(read, slot="folder")
        return output

    @property
    def run(self):
        return msgspec.msgpack.decode(self.state, type=Run)

    def branch(self, name="main"):
        return self.run.branches[name]

    def begin(self, **changes):
        begin = Begin(
            title="Double",
            tree=self.start,
            head="",
            kind="",
            settings=settings(**changes),
            cards=team(),
        )
        return self.receive(begin, ref=self.publish("Add double."))

    def finish_baseline(self):
        baseline = self.publish(Baseline(ran=True, passed=[EXISTING_TEST]))
        return self.receive(BaselineRan(baseline, 1, 0), slot="baseline")

    def write_spec(self, **changes):
        spec = a_spec(**changes)
        self.report(f"pm/{RUN}", spec)
        ref = self.publish(spec)
        text = self.publish(specs.render(spec))
        ready = SpecReady(ref, text, spec.kind, 1, self.start, spec.examples, spec.description)
        return self.receive(ready, slot="pm")

    def read_steers(self, address):
        """The agent at `address` has had all of the run's steers in a prompt."""
        activity = Activity(address=address, last_read_steer=len(self.run.controls.steers))
        with self.store.write() as txn:
            ACTIVITY.put(txn, f"{RUN}|{address}", activity)

    def confirm(self):
        return self.receive(
            ResumeWithSettings(settings=self.run.settings, cards={}, confirmed=True)
        )

    def write_tests(self, source="assert double(2) == 4\n", questions=(), expected=()):
        tree = self.tree({"tests/test_double.py": source}, self.start)
        self.report(
            f"tester/{RUN}", SubmitTests([Covers(BLIND_TEST, 1)], expected=list(expected)), tree
        )
        files = list(trees.diff(self.store, self.start, tree))
        suite = Suite(files=files, tests={BLIND_TEST: 1}, questions=list(questions))
        return self.receive(SuiteReady(self.publish(suite), 1), slot="tester")

    def round(self, name="main"):
        """The last round that the branch was sent."""
        return self.last_sent[f"branch/{RUN}/{name}", Round].body

    def end_round(self, name="main", **fields):
        send = self.last_sent[f"branch/{RUN}/{name}", Round]
        fields = {"tree": send.body.tree, "context": f"context of {name}"} | fields
        return self.receive(RoundOver(**fields), send.to, answers=send.id)

    def result(self, name, tree, ok, **fields):
        """A test result for `tree`, under the spec and the tests of the branch's last round."""
        inputs = self.round(name).test_inputs
        return BranchTested(
            tree=tree,
            ok=ok,
            passed=2 if ok else 1,
            failed=0 if ok else 1,
            verdict=self.publish(Verdict()),
            feedback=self.publish("What failed."),
            suite=inputs.suite,
            spec=inputs.spec,
            **{"failing": [] if ok else [BLIND_TEST]} | fields,
        )

    def hand_in(self, name="main", *, ok, report=None, **fields):
        """End the round with new code if it had an assignment, tested if it had a test run."""
        work = self.round(name)
        tree = work.tree
        if work.assignment:
            tree = self.tree({"calc.py": f"attempt = {next(self.clock)}\n"}, tree)
        tested = self.result(name, tree, ok, **fields) if work.test_run else None
        handed_in = self.publish(report) if report else ""
        return self.end_round(name, tree=tree, tested=tested, handed_in=handed_in)

    def propose(self, name="main", directions=("Left.", "Right.")):
        return self.end_round(name, coder_note="It is off by one.", directions=list(directions))

    def get_stuck(self, name="main", reason="No idea.", **fields):
        tree = self.round(name).tree
        return self.end_round(name, failure=AssignmentFailed(reason, "", tree, "context", **fields))

    def dispute(self, test, name="main"):
        """The coder disputes `test`, which its unchanged files then fail again."""
        dispute = Disputed(test=test, criterion=1, argument="Its words.", relayed="Relayed.")
        tested = self.result(name, self.round(name).tree, ok=False, failing=[test])
        return self.end_round(name, dispute=dispute, tested=tested)

    def open_meeting(self):
        """The chair opens the meeting that was last called."""
        send = self.last_sent["@chair", Convene]
        call = send.body
        meeting = Meeting(
            id=call.meeting,
            run=RUN,
            reason=call.reason,
            materials=send.ref,
            snapshot=call.snapshot,
            invited=call.invited,
            opened=0,
        )
        with self.store.write() as txn:
            MEETINGS.put(txn, meeting.id, meeting)
        return self.receive(Opened(meeting.id, reason=call.reason), f"chair/{RUN}")

    def decide(self, verb, may=OWNER, ref="", **fields):
        fields = {"meeting": self.run.meetings.open, "by": PERSON} | fields
        return self.receive(Decide(verb=verb, may=may, **fields), f"chair/{RUN}", ref=ref)


def planning(store, **changes):
    """A run whose pm is writing the spec."""
    manager = ManagerDriver(store)
    manager.begin(**changes)
    manager.finish_baseline()
    return manager


def under_test(store, spec=None, questions=(), **changes):
    """A run whose main branch has handed in, and is being tested for the first time."""
    manager = planning(store, **changes)
    manager.write_spec(**spec or {})
    manager.write_tests(questions=questions)
    manager.hand_in(ok=False)  # That round began before the tests were there, and runs none.
    return manager


def repairing(store, spec=None, failing=BLIND_TEST, limits=None, **changes):
    """A run that cannot fork, whose main branch has failed once and is being repaired."""
    manager = under_test(store, spec, limits={"depth": 0} | (limits or {}), **changes)
    manager.hand_in(ok=False, failing=[failing])
    return manager


def forked(store, **changes):
    """A run whose main branch has forked into b1 and b2."""
    manager = under_test(store, **changes)
    manager.hand_in(ok=False)
    manager.propose()
    return manager


def in_meeting(store):
    """A run whose meeting is open: b1 has passed, and b2 has given up."""
    manager = forked(store)
    manager.hand_in("b1", ok=True)
    manager.get_stuck("b2")
    manager.open_meeting()
    return manager
