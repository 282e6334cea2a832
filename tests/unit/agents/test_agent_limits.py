"""What an agent does near a limit, and when it is recalled. The model's replies are scripted."""

import itertools

import pytest
from folkmoot.actors.agents.budgets import BUDGETS, CHARGED_TO, CHARGES, Budget
from folkmoot.actors.agents.external.effect import is_interrupted
from folkmoot.actors.agents.messages import ACTIVITY, Activity, AssignmentFailed, Recall
from folkmoot.actors.agents.model_call import ModelCalled
from folkmoot.actors.kernel.instructions import Send
from folkmoot.actors.models.base import Usage
from folkmoot.actors.settings.run import RUN_SETTINGS, Limits, RunSettings
from folkmoot.storage.content import contexts
from folkmoot.storage.content.contexts import Call, ChatMessage
from msgspec.structs import replace
from test_pauses_and_steers import ASSIGN, Coder


class Spender(Coder):
    def __init__(self, store, run="r", card=None, **limits):
        super().__init__(store)
        temperament = replace(self.me.card.temperament, **card or {})
        self.me = replace(self.me, run=run, card=replace(self.me.card, temperament=temperament))
        with store.write() as txn:
            RUN_SETTINGS.put(txn, run, RunSettings(repo="/repo", limits=Limits(**limits)))

    def envelope(self, body):
        envelope = super().envelope(body)
        return replace(envelope, id="assignment") if body is ASSIGN else envelope

    def work(self, **usage):
        """Do something new in each reply until stopped. Return the calls made after the warning."""
        self.calls = 0
        warned_calls = 0
        going = self.receive(ASSIGN)
        for number in itertools.count():
            if not going:
                break
            self.calls += 1
            warned_calls += self.warnings
            todo = Call(f"c{number}", "todo", f'{{"items": [{{"text": "Step {number}"}}]}}')
            context = contexts.extend(
                self.store, self.context, ChatMessage("assistant", "", (todo,))
            )
            going = self.receive(ModelCalled(context, Usage(calls=1, **usage)))
        return warned_calls

    @property
    def warnings(self):
        return sum("Finish now" in each.text for each in contexts.since(self.store, self.context))

    @property
    def failure(self):
        bodies = (each.body for each in self.instructions if isinstance(each, Send))
        return next(body for body in bodies if isinstance(body, AssignmentFailed))


@pytest.mark.parametrize(
    ("limits", "reason"),
    [
        ({"tokens": 1000}, "The run used its budget of 1,000 tokens."),
        ({"dollars": 10}, "The run used its budget of $10.00."),
        ({"card": {"tokens": 1000}}, "It used its card's budget of 1,000 tokens."),
        ({"card": {"steps": 10}}, "It reached its limit of 10 steps."),
    ],
)
def test_an_agent_is_told_once_to_finish_three_calls_before_any_limit(store, limits, reason):
    agent = Spender(store, **limits)
    assert agent.work(input=100, cost=1) == 3
    assert (agent.calls, agent.warnings) == (10, 1) and agent.failure.reason.startswith(reason)


def test_the_warning_leaves_room_for_everyone_at_work(store):
    agent = Spender(store, tokens=1000)
    with store.write() as txn:
        ACTIVITY.put(txn, "r|tester/r", Activity(address="tester/r", working=True))
    assert agent.work(input=100) == 6


@pytest.mark.parametrize(("tokens", "steps"), [(1000, 100), (600_000, 120)])
def test_calls_that_count_nothing_end_too_and_a_larger_budget_allows_more(store, tokens, steps):
    agent = Spender(store, tokens=tokens)
    agent.work(cached=50_000)
    assert agent.calls == steps and "--budget" in agent.failure.suggestion


@pytest.mark.parametrize("run", ["task-g", "task-g.part", "r"])
def test_only_its_goals_tokens_limit_a_commander_a_task_or_a_run(store, run):
    agent = Spender(store, run=run, tokens=200)
    with store.write() as txn:
        BUDGETS.put(txn, "g", Budget(1000))
        CHARGED_TO.put(txn, run, "g")
        CHARGES.put(txn, f"g|{run}", run)
    assert agent.work(input=100) == 3
    assert agent.calls == 10 and "folkmoot goal budget g" in agent.failure.reason


def test_a_recalled_agent_keeps_the_reply_under_way_and_makes_no_further_call(store):
    agent = Spender(store)
    agent.receive(ASSIGN)
    agent.receive(Recall("assignment", "Another passed."))
    assert is_interrupted(store, agent.me)
    assert not agent.get_reply()
    assert agent.failure.recalled and agent.failure.reason == "Another passed."
    assert any(each.text == "Thinking." for each in contexts.since(store, agent.failure.context))


def test_a_recall_may_overtake_its_assignment_and_ends_no_other(store):
    agent = Spender(store)
    agent.receive(Recall("assignment", "Another passed."))
    assert not agent.receive(ASSIGN) and agent.failure.recalled
    assert agent.receive(replace(ASSIGN))
