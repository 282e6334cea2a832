"""The migration from format 1 to format 2.

It works on plain data and uses nothing else of Folkmoot, so it stays right when the types change.
A record that cannot be read is left as it is, for `check` to report.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeAlias

import lmdb
import msgspec
import xxhash
import zstandard

Txn: TypeAlias = "lmdb.Transaction[bytes]"
Record = dict[str, Any]
# Where each field goes: its old name, and its new path with dots. Any other stays where it is.
Moves = dict[str, str]

# What reading a damaged record or object can raise.
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, zstandard.ZstdError)


def migrate(txn: Txn) -> None:
    """Take every step, in order. A step is a function of the transaction."""
    _split_tasks(txn)
    _dismiss_retired_consults(txn)
    _split_runs(txn)
    _split_meeting_materials(txn)
    _hand_controls_to_agents(txn)
    _let_cards_send_controls(txn)
    _log_requirements(txn)
    _record_handouts(txn)


# Tasks.

TASK: Moves = {
    "terms": "definition",
    "command": "goal_state",
    "number": "meta.number",
    "by": "meta.filed_by",
    "created": "meta.created",
    "updated": "meta.updated",
    "mail": "meta.mail_id",
    "duty": "meta.internal_kind",
    "set_by_person": "meta.set_by_person",
    "version": "meta.version",
    "entries": "meta.entry_count",
    "archived": "meta.archived",
    "parent": "hierarchy.parent",
    "depth": "hierarchy.depth",
    "children": "hierarchy.child_counts",
    "own_work": "hierarchy.work_requested",
    "dropped": "hierarchy.dropped",
    "counted": "hierarchy.seen_by_parent",
    "led": "hierarchy.seen_by_children",
    "gives": "hierarchy.seen_by_dependents",
    "pipeline": "pipeline.definition",
    "loops": "pipeline.rollbacks",
    "did": "pipeline.holders",
    "paused_from": "wait.paused_from",
    "paused_with_parent": "wait.paused_with_parent",
    "unblocks": "wait.blocked_by_board",
    "stranded": "wait.stranded",
    "prefers": "routing.preferred_agent",
    "needs": "routing.handoff_type",
    "barred": "routing.barred",
    "round": "routing.offer.round",
    "asked": "routing.offer.deadlines",
    "attempt": "attempt.entry",
    "began": "attempt.began",
    "continued": "attempt.continuations",
    "flagged": "attempt.flagged_as_long",
    "gained": "attempt.last_advanced",
    "attempts": "history.attempts",
    "failures": "history.failures",
    "authors": "history.authors",
    "rescues": "history.rescues",
    "reviews": "history.review_count",
    "news": "work.news",
    "ticket": "work.request_id",
    "checkpoint": "work.checkpoint",
    "permit": "work.permits_held_call",
    "heard": "work.last_heard",
    "stage": "progress.stage",
    "progress": "progress.percent",
    "note": "progress.note",
    "outputs": "progress.outputs",
    "result": "progress.internal_result",
    "run": "code.run",
    "run_state": "code.run_state",
    "accepted": "code.accepted_run",
    "base": "code.base",
    "tree": "code.tree",
    "candidate": "code.candidate",
    "candidate_since": "code.candidate_since",
    "provisional": "code.early_start_trees",
    "wary": "code.skip_early_start",
    "earlier": "code.unmerged_patch",
    "landing": "code.merging",
    "merged": "code.merged",
    "gated": "gate.blocks_task",
    "background": "learning.background",
    "place": "learning.lesson_scope",
    "lessons": "learning.lessons",
    "rated": "learning.lessons_rated",
    "learned": "learning.learned_up_to",
}
GATE: Moves = {
    "handed": "handed_in",
    "out": "waits_on",
    "restart": "restart_step",
    "met": "meeting_accepted",
    "argued": "debaters",
    "objected": "objected_at",
    "adverse": "adverse_reviews",
    "escalated": "needs_owner",
}
GOAL_STATE: Moves = {
    "rounds": "question_rounds",
    "versions": "plan_count",
    "active": "active_plan",
    "proposal": "proposed_plan",
    "refused": "plan_refused",
    "unattended": "unattended_plans",
    "reviewed": "needs_plan_review",
    "approval": "approval_reasons",
    "held": "paused_tasks",
    "messages": "messages_received",
    "answered": "messages_answered",
    "reading": "shown_in_assignment",
    "reply": "reply_task",
    "jam": "stall",
    "lost": "uncovered",
}


def _split_tasks(txn: Txn) -> None:
    _rewrite_table(txn, "task", split_task)


def split_task(old: Record) -> Record:
    task = _moved(old, TASK)
    task["gate"] = _moved(task["gate"], GATE)
    if task["goal_state"]:
        task["goal_state"] = _moved(task["goal_state"], GOAL_STATE)
    if old["pipeline"] is None:
        task["pipeline"] = None
    if old["asked"] is None:
        task["routing"]["offer"] = None

    work = task["work"]
    minute_began, writes = task.pop("writes")
    work["minute_began"] = minute_began
    work["writes_this_minute"] = writes
    started_holder = task.pop("engaged_with")
    if started_for := task.pop("engaged"):
        status, attempt = started_for
        work["started"] = {"status": status, "attempt": attempt, "holder": started_holder}
    return task


# Runs and their branches.

RUN: Moves = {
    "setup": "settings",
    "grounds": "test_inputs",
    "accepting": "pending_acceptance",
    "title": "meta.title",
    "by": "meta.by",
    "created": "meta.created",
    "asked_kind": "meta.requested_kind",
    "head": "meta.head",
    "root": "meta.root",
    "measuring": "checks.baseline_running",
    "sent_back": "checks.sent_back",
    "tests": "checks.last_suite",
    "suites": "checks.suites",
    "wants_new_cases": "checks.wants_new_cases",
    "disputes": "checks.disputes",
    "hearing": "checks.test_in_dispute",
    "paused_in": "controls.state_before_pause",
    "error": "controls.error",
    "confirming": "controls.awaits_confirmation",
    "resumed": "controls.resumed_at",
    "steers": "controls.steers",
    "doomed": "controls.abort_reason",
    "strategy": "adjustments.strategy",
    "given": "adjustments.configured_strategy",
    "swapped": "adjustments.replaced_cards",
    "questions": "questions.count",
    "inquired": "questions.work",
    "exchanges": "questions.exchanges",
    "meeting": "meetings.open",
    "meetings": "meetings.opened",
    "called": "meetings.called",
    "convening": "meetings.awaited",
    "frozen": "meetings.snapshots",
    "escalated": "meetings.escalated",
    "accepted": "accepted.snapshot",
    "accepted_tree": "accepted.tree",
    "accepted_suite": "accepted.suite",
    "accepted_version": "accepted.version",
    "now": "bookkeeping.now",
    "cause": "bookkeeping.envelope_id",
    "serial": "bookkeeping.serial",
    "newest": "bookkeeping.newest_snapshot",
    "announced": "bookkeeping.announced_state",
}
BRANCH: Moves = {
    "summary": "coder.summary",
    "finding": "coder.failure_note",
    "news": "coder.news",
    "last": "coder.last_assignment",
    "inherited": "coder.last_result",
    "wants": "round.kind",
    "assign": "round.assignment",
    "ticket": "round.id",
    "calls": "round.calls",
    "gate": "round.next_call_request_id",
    "rounds": "round_counts.total",
    "lap": "round_counts.since_resume",
    "allowance": "round_counts.limit",
    "suspension": "stoppage.suspension",
    "reason": "stoppage.reason",
    "suggestion": "stoppage.suggestion",
    "stuck": "stoppage.failure",
    "rest": "stoppage.suspension_to_restore",
    "unruled": "stoppage.needs_ruling",
    "rulings": "stoppage.ruling_count",
    "explained": "explanation.tree",
    "explanation": "explanation.ref",
    "appraisal_of": "appraisal.of",
    "appraising": "appraisal.running",
    "appraisal": "appraisal.ref",
    "review_of": "review.of",
    "opinions": "review.opinions",
    "reviews": "review.count",
    "challenged": "challenged_tree",
}
SPECIFIER: Moves = {
    "ticket": "request_id",
    "last": "last_assignment",
    "settled": "checked_tree",
    "action": "guardrail_action",
}
VERSION: Moves = {"source": "source_branch"}
CONSULT: Moves = {"about": "subject", "asked": "request_id"}
ACCEPTANCE: Moves = {"asked": "request_id"}


def _split_runs(txn: Txn) -> None:
    _rewrite_table(txn, "run", split_run)
    _rewrite_states(txn, "manager", split_run)


def split_run(old: Record) -> Record:
    run = _moved(old, RUN)
    run["branches"] = {id: _moved(branch, BRANCH) for id, branch in old["branches"].items()}
    run["consults"] = {
        id: _moved(consult, CONSULT)
        for id, consult in old["consults"].items()
        if not _is_retired(consult)
    }
    run["versions"] = [_moved(version, VERSION) for version in old["versions"]]
    run["pm"] = _moved(old["pm"], SPECIFIER)
    run["tester"] = _moved(old["tester"], SPECIFIER)
    if old["accepting"]:
        run["pending_acceptance"] = _moved(old["accepting"], ACCEPTANCE)
    if not old["accepted"]:
        run["accepted"] = None
    return run


# The consults whose answers now come with hand-ins.


def _is_retired(consult: Record) -> bool:
    if consult["purpose"] == "question":
        return not consult.get("meeting")
    return consult["purpose"] in ("examples", "align", "explain", "inquiry")


def _dismiss_retired_consults(txn: Txn) -> None:
    """Stop each such copy, and tell its manager, which then goes on without it."""
    for _, run in list(_records(txn, "run")):
        with suppress(*_DAMAGE):
            for request_id, consult in run["consults"].items():
                if _is_retired(consult):
                    _dismiss(txn, run, consult["address"], request_id)


def _dismiss(txn: Txn, run: Record, copy: str, request_id: str) -> None:
    manager = f"manager/{run['id']}"
    _delete_keys(txn, f"mail:{copy}|")
    _delete_keys(txn, f"effect:{run['id']}|{copy}|")
    _post(txn, run, {"sender": manager, "recipient": copy, "kind": "notify", "topic": "stop"}, {})
    failure = {"reason": "It is no longer asked.", "suggestion": "", "tree": "", "context": ""}
    answer = {"kind": "response", "topic": "stuck", "answers": request_id}
    _post(txn, run, {"sender": copy, "recipient": manager, **answer}, failure)


def _post(txn: Txn, run: Record, header: Record, body: Record) -> None:
    """Put an envelope first in its recipient's mailbox."""
    id = f"upgrade:{header['recipient']}"
    rest = {"id": id, "time": run["now"], "run": run["id"], "body": msgspec.json.encode(body)}
    txn.put(f"mail:{header['recipient']}|0".encode(), msgspec.msgpack.encode(header | rest))


# A meeting's materials, which are a document with a frozen run.


def _split_meeting_materials(txn: Txn) -> None:
    """Write each such document anew, and put its new address in every record that names it.

    The old document stays until `gc` finds that nothing names it.
    """
    new_address = cache(partial(_split_document, txn))

    def in_meeting(meeting: Record) -> Record:
        return meeting | {"materials": new_address(meeting["materials"])}

    def in_chair(state: Record) -> Record:
        return state | {"meeting": state["meeting"] and in_meeting(state["meeting"])}

    def in_envelope(envelope: Record) -> Record:
        if envelope["topic"] == "convene" and "ref" in envelope:
            return envelope | {"ref": new_address(envelope["ref"])}
        return envelope

    def in_dead_letter(letter: Record) -> Record:
        return letter | {"envelope": in_envelope(letter["envelope"])}

    def in_audit(audit: Record) -> Record:
        if audit["outcome"] == "read" and audit["topic"] == "evidence" and "ref" in audit:
            return audit | {"ref": new_address(audit["ref"])}
        return in_envelope(audit)

    _rewrite_table(txn, "meeting", in_meeting)
    _rewrite_states(txn, "chair", in_chair)
    _rewrite_table(txn, "mail", in_envelope)
    _rewrite_table(txn, "dead", in_dead_letter)
    _rewrite_table(txn, "audit", in_audit)


def _split_document(txn: Txn, address: str) -> str:
    """Return the address of the document with its run split, or the same if it holds no run."""
    with suppress(*_DAMAGE):
        document = msgspec.msgpack.decode(_get_object(txn, address) or b"")
        content = msgspec.json.decode(document["content"])
        if document["area"] == "evidence" and "grounds" in content:
            document["content"] = msgspec.json.encode(split_run(content))
            return _put_object(txn, msgspec.msgpack.encode(document))
    return address


# Pauses and steers, which format 1 has in the table `orders`, and format 2 in each agent's state.


def _hand_controls_to_agents(txn: Txn) -> None:
    _register_awaited_coders(txn)
    orders = {key.decode().partition(":")[2]: value for key, value in _records(txn, "orders")}
    paused_agents: defaultdict[str, list[str]] = defaultdict(list)  # By run.
    for _, actor in _records(txn, "actor"):
        with suppress(*_DAMAGE):
            controls = orders.get(actor["run"])
            if actor["behaviour"] == "agent" and controls:
                _hand_controls_to(txn, actor, controls)
                if controls["paused"]:
                    paused_agents[actor["run"]].append(actor["address"])

    def in_run(run: Record) -> Record:
        return run | {"controls": run["controls"] | {"paused_agents": paused_agents[run["id"]]}}

    def in_effect(effect: Record) -> Record:
        if effect["topic"] != "work":
            return effect
        request = msgspec.json.decode(effect["request"])
        del request["pausable"]
        return effect | {"request": msgspec.json.encode(request)}

    _rewrite_table(txn, "run", in_run)
    _rewrite_states(txn, "manager", in_run)
    _rewrite_table(txn, "effect", in_effect)
    _delete_keys(txn, "orders:")


def _register_awaited_coders(txn: Txn) -> None:
    """Register each coder whose first round is still in the mail, so that it can be told."""
    for _, envelope in list(_records(txn, "mail")):
        with suppress(*_DAMAGE):
            branch = envelope["recipient"]
            if envelope["topic"] != "round" or not branch.startswith("branch/"):
                continue
            _, run, name = branch.split("/")
            address = f"coder/{run}/{name}"
            card = msgspec.json.decode(envelope["body"])["coder"]
            coder = {
                "address": address,
                "behaviour": "plugin" if card["plugin"] else "agent",
                "card": card,
                "run": run,
                "branch": name,
                "supervisor": branch,
            }
            txn.put(f"actor:{address}".encode(), msgspec.msgpack.encode(coder), overwrite=False)
            txn.put(f"cast:{run}|{address}".encode(), msgspec.msgpack.encode(address))


def _hand_controls_to(txn: Txn, agent: Record, controls: Record) -> None:
    """Put the run's pause, and the steers that the agent has yet to hear, in its state."""
    key = f"state:{agent['address']}".encode()
    data = txn.get(key)
    state: Record = msgspec.msgpack.decode(msgspec.msgpack.decode(data)) if data else {}
    is_copy = agent["supervisor"].startswith("manager/") and agent["branch"]
    names = () if is_copy else ("", agent["card"]["role"], agent["branch"])
    heard = state.get("heard", 0)
    unheard = [
        each for each in controls["steers"] if each["number"] > heard and each["to"] in names
    ]
    if controls["paused"] or unheard:
        state["paused"] = controls["paused"]
        state["unheard_steers"] = unheard
        state["heard"] = unheard[-1]["number"] if unheard else heard
        txn.put(key, msgspec.msgpack.encode(msgspec.msgpack.encode(state)))


def _let_cards_send_controls(txn: Txn) -> None:
    """Add the topics to the cards of the board, of each manager, and of one about to be spawned."""

    def in_actor(actor: Record) -> Record:
        if actor["behaviour"] in ("manager", "board"):
            return actor | {"card": _sending_controls(actor["card"])}
        return actor

    def in_envelope(envelope: Record) -> Record:
        if envelope["topic"] != "launched":
            return envelope
        launched = msgspec.json.decode(envelope["body"])
        document = msgspec.msgpack.decode(_get_object(txn, launched["prepared"]) or b"")
        prepared = msgspec.json.decode(document["content"])
        prepared["cards"]["manager"] = _sending_controls(prepared["cards"]["manager"])
        document["content"] = msgspec.json.encode(prepared)
        launched["prepared"] = _put_object(txn, msgspec.msgpack.encode(document))
        return envelope | {"body": msgspec.json.encode(launched)}

    _rewrite_table(txn, "actor", in_actor)
    _rewrite_table(txn, "mail", in_envelope)


def _sending_controls(card: Record) -> Record:
    """Return the card with the new topics for each role to which it may send `assign`."""
    added = ["set_paused", "steer"] if card["role"] == "manager" else ["steer"]
    sends = {
        role: [*topics, *added] if "assign" in topics else topics
        for role, topics in card["sends"].items()
    }
    if card["role"] == "manager":
        sends["coder"] = [*sends["coder"], "recall"]
    return card | {"sends": sends}


# Requirements, which format 1 leaves out of the decision log.


def _log_requirements(txn: Txn) -> None:
    entries: list[Record] = []
    for _, run in _records(txn, "run"):
        with suppress(*_DAMAGE):
            entries += [_requirement_entry(txn, run["id"], each) for each in run["versions"]]
    with suppress(*_DAMAGE):
        counter = txn.get(b"counter:archive")
        number = msgspec.msgpack.decode(counter) if counter else 0
        for entry in sorted(entries, key=lambda entry: entry["time"]):
            if entry["text"]:
                number += 1
                txn.put(f"archive:{number:016d}".encode(), msgspec.msgpack.encode(entry))
                txn.put(b"counter:archive", msgspec.msgpack.encode(number))


def _requirement_entry(txn: Txn, run: str, version: Record) -> Record:
    document = msgspec.msgpack.decode(_get_object(txn, version["change"]) or b"")
    return {
        "run": run,
        "time": version["time"],
        "kind": "requirement",
        "area": "requirement",
        "by": version["by"],
        "text": msgspec.json.decode(document["content"])[:20_000],
    }


# Deliveries of a run's work, which format 1 shows only in the audit trail.


def _record_handouts(txn: Txn) -> None:
    """Mark the accepted work that has been delivered, so that only the rest waits for a person."""
    requests = _deliveries_asked_for(txn)
    applied = {key.removeprefix(b"applied:") for key, steps in _records(txn, "applied") if steps}
    for _, run in _records(txn, "run"):
        with suppress(*_DAMAGE):
            forms = requests[run["id"]]
            is_taken = bool(forms & {"git-branch", "patch"})
            is_applied = bool(forms & {"files", "markers"}) and run["id"].encode() in applied
            if run["accepted"] and (is_taken or is_applied):
                key = f"handout:{run['id']}|{run['accepted']['snapshot']}"
                txn.put(key.encode(), msgspec.msgpack.encode({"only_to_folder": not is_taken}))


def _deliveries_asked_for(txn: Txn) -> defaultdict[str, set[str]]:
    """Return, by run, the forms of delivery that were asked for since its last acceptance."""
    forms: defaultdict[str, set[str]] = defaultdict(set)
    for _, audit in _records(txn, "audit"):
        with suppress(*_DAMAGE):
            if audit["topic"] == "meeting.decided" and audit["data"]["decision"] == "accept":
                forms[audit["run"]].clear()
            elif audit["topic"] == "deliver" and audit["outcome"] == "delivered":
                forms[audit["run"]].add(audit["summary"])
            elif audit["topic"] == "export" and audit["outcome"] == "delivered":
                forms[audit["run"]].add("patch")
    return forms


# What the steps share.


def _moved(old: Record, moves: Moves) -> Record:
    """Return the record with each field at its new path. A missing field keeps its default."""
    new = {name: value for name, value in old.items() if name not in moves}
    for name, path in moves.items():
        if name in old:
            *parents, last = path.split(".")
            part = new
            for parent in parents:
                part = part.setdefault(parent, {})
            part[last] = old[name]
    return new


def _records(txn: Txn, table: str) -> Iterator[tuple[bytes, Any]]:
    """Yield the whole key and the value of each of the table's records that can be read."""
    prefix = f"{table}:".encode()
    with txn.cursor() as cursor:
        if not cursor.set_range(prefix):
            return
        for key, data in cursor.iternext():
            if not key.startswith(prefix):
                return
            try:
                record = msgspec.msgpack.decode(data)
            except _DAMAGE:
                continue
            yield key, record


def _delete_keys(txn: Txn, prefix: str) -> None:
    with txn.cursor() as cursor:
        while cursor.set_range(prefix.encode()) and cursor.key().startswith(prefix.encode()):
            cursor.delete()


def _rewrite_table(txn: Txn, table: str, change: Callable[[Record], Record]) -> None:
    for key, old in _records(txn, table):
        with suppress(*_DAMAGE):
            if (new := change(old)) != old:
                txn.put(key, msgspec.msgpack.encode(new))


def _rewrite_states(txn: Txn, behaviour: str, change: Callable[[Record], Record]) -> None:
    """Change the state of each actor with that behaviour. A state is MessagePack within bytes."""
    for _, actor in _records(txn, "actor"):
        with suppress(*_DAMAGE):
            key = f"state:{actor['address']}".encode()
            if actor["behaviour"] == behaviour and (data := txn.get(key)):
                old = msgspec.msgpack.decode(msgspec.msgpack.decode(data))
                txn.put(key, msgspec.msgpack.encode(msgspec.msgpack.encode(change(old))))


def _get_object(txn: Txn, address: str) -> bytes | None:
    packed = txn.get(f"object:{address}".encode())
    return None if packed is None else zstandard.decompress(packed)


def _put_object(txn: Txn, data: bytes) -> str:
    digest = xxhash.xxh3_128_hexdigest(data)
    after_collisions = (f"{digest}-{number}" for number in itertools.count(1))
    candidates = itertools.chain([digest], after_collisions)
    address = next(each for each in candidates if _get_object(txn, each) in (None, data))
    packed = zstandard.ZstdCompressor(level=1, write_checksum=True).compress(data)
    txn.put(f"object:{address}".encode(), packed)
    return address
