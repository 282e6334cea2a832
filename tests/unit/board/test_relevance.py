"""What a worker's lessons and knowledge are looked up by, and which passages it is told."""

from folkmoot.actors.agents.knowledge import Passage
from folkmoot.actors.board.briefing import relevance
from folkmoot.actors.board.transaction import BoardTransaction

QUERY = "Migrate the ledger to the new bank"


def topic_of(board, id):
    with board.store.read() as txn:
        return relevance.topic_of(BoardTransaction.read_only(board.store, txn), board.task(id))


def sources(*passages):
    return [passage.source for passage in relevance.best_passages(list(passages), QUERY)]


def test_a_task_is_looked_up_by_its_own_words(board):
    board.file("a", title="Ledger", type="research", tags=["bank"], must_haves=["Totals."])
    topic = topic_of(board, "a")
    assert topic.task_type == "research"
    assert topic.query.split() == ["Ledger", "Totals.", "bank"]


def test_a_review_gets_the_protocol_of_its_subject_and_no_lessons(board):
    board.configure("critic")
    board.attach("ann")
    board.serve()
    board.file("a", type="research", assignee="ann")
    board.hand_in("a", "ann")
    board.pass_checks("a")
    topic = topic_of(board, "a.review.1")
    assert (topic.task_type, topic.query) == ("research", "")


def test_a_passage_needs_two_words_in_common_with_the_task():
    one = Passage("one.md:1", "The ledger is green.")
    two = Passage("two.md:1", "Each bank keeps ledgers.")
    assert sources(one, two) == ["two.md:1"]


def test_what_a_worker_is_told_anyway_is_left_out():
    names = ("AGENTS.md:1", ".agents/skills/bank/SKILL.md:1", "docs/bank.md:1")
    assert sources(*(Passage(name, QUERY) for name in names)) == ["docs/bank.md:1"]


def test_only_the_three_best_passages_are_told():
    fair = [Passage(f"{n}.md:1", "A bank has a ledger, a door and a safe.") for n in range(4)]
    told = sources(*fair, Passage("best.md:1", QUERY))
    assert (len(told), told[0]) == (3, "best.md:1")
