"""What an agent's context holds after a brief, a fork and a summary. Summaries are scripted."""

from types import SimpleNamespace

import pytest
from folkmoot.actors.agents import assignments, model_call, roles
from folkmoot.actors.agents.external import prompting
from folkmoot.actors.agents.messages import LOOP, Activity, Assign
from folkmoot.actors.agents.model_call import CallModel, ModelCaller
from folkmoot.actors.kernel.records import Registration
from folkmoot.actors.models.base import Reply
from folkmoot.actors.settings.run import RUN_SETTINGS, Models, RunSettings
from folkmoot.runtime.config import cards
from folkmoot.storage.content import contexts, trees
from folkmoot.storage.content.contexts import ChatMessage
from msgspec.structs import replace

FIRST = "Double it."
LATER = "Double it.\n\nLater: " + "Round it down. " * 1000 + "That is all."


class Agent:
    def __init__(self, store, role, **models):
        self.store = store
        self.me = Registration(f"{role}/r", LOOP, cards.shipped(role), "r")
        self.activity = Activity(tree=trees.EMPTY)
        with store.write() as txn:
            settings = RunSettings(repo="/repo", model="replay:none", models=Models(**models))
            RUN_SETTINGS.put(txn, "r", settings)

    def brief(self, task, fork_point="", **values):
        assign = Assign(task=task, values=values, fork_point=fork_point, ends=("submit",), area="")
        return assignments.take_up(self.store, self.me, assign, self.activity).prompt

    def add(self, text):
        message = ChatMessage("assistant", text)
        self.activity.context = contexts.extend(self.store, self.activity.context, message)

    def call_model(self, *, compact):
        request = CallModel(self.activity.context, (), 0, compact=compact)
        effect = ModelCaller(self.store, None)
        self.activity.context = effect._call(request, SimpleNamespace(owner=self.me)).context

    @property
    def window(self):
        return "\n".join(m.text for m in contexts.window(self.store, self.activity.context))


@pytest.fixture(autouse=True)
def scripted_replies(monkeypatch):
    monkeypatch.setattr(model_call.calling, "call", lambda *_: Reply("So far, so good."))


def forked_coder(store, reading="What the pm read.", **models):
    pm = Agent(store, "pm", **models)
    pm.brief("write-spec", requirement=FIRST)
    pm.add(reading)
    coder = Agent(store, "coder", **models)
    coder.brief("build", pm.activity.context, requirement=FIRST, spec="Spec one.", for_forks="")
    return coder


def test_the_requirement_is_told_once_and_again_when_it_changes(store):
    coder = forked_coder(store)
    assert FIRST not in coder.brief("repair", requirement=FIRST)
    assert coder.window.count(FIRST) == 1
    assert LATER in coder.brief("revise", requirement=LATER, spec="Spec two.")


def test_a_summary_of_a_fork_keeps_its_own_role_the_requirement_and_the_spec(store):
    coder = forked_coder(store)
    assert "Spec one." not in coder.window
    for _ in range(2):
        coder.call_model(compact=True)
        for kept in (FIRST, "Spec one.", "You are the coder", "Files in your workspace"):
            assert coder.window.count(kept) == 1
        assert "You are the product manager" not in coder.window


def test_a_later_requirement_outlives_a_summary_and_an_external_agents_recap(store):
    coder = forked_coder(store)
    coder.brief("revise", requirement=LATER, spec="Spec two.")
    coder.brief("repair", requirement=LATER)
    recap = prompting.summary(contexts.since(store, coder.activity.context))
    coder.call_model(compact=True)
    for text in (recap, coder.window):
        assert LATER in text and "Spec two." in text and "product manager" not in text


def test_a_context_that_would_fill_half_the_room_is_not_forked(store):
    coder = forked_coder(store, reading="What the pm read. " * 2000, context=20_000)
    assert "What the pm read." not in coder.window
    assert FIRST in coder.window and "Spec one." in coder.window


def test_a_new_cards_prompt_is_heard_at_the_next_call(store):
    coder = forked_coder(store)
    coder.me = replace(coder.me, card=replace(coder.me.card, prompt="Rhyme."))
    coder.call_model(compact=False)
    coder.call_model(compact=False)
    assert coder.window.count("Rhyme.") == 1


@pytest.mark.parametrize(
    ("model", "models", "is_short"),
    [
        ("local", {}, True),
        ("local:/models/Llama-70B-Q4.gguf", {"context": 64_000}, False),
        ("openai:qwen2.5-coder:1.5b", {}, True),
        ("openai:qwen3-30b-a3b", {}, False),
        ("openai:mixtral-8x7b", {}, False),
        ("openai:unknown", {}, False),
        ("openai:unknown", {"context": 8000}, True),
        ("replay:/tmp/3b.jsonl", {}, False),
        ("anthropic:claude-sonnet-5-5", {"prompts": "short"}, True),
        ("local", {"prompts": "full"}, False),
    ],
)
def test_the_short_form_goes_to_small_models(model, models, is_short):
    settings = RunSettings(repo="/repo", model=model, models=Models(**models))
    card = cards.shipped("tester")
    assert (roles.system_prompt(card, settings) == card.short_prompt) == is_short


def test_a_persons_prompt_holds_for_a_small_model_too():
    card = cards.from_argument({"role": "coder", "prompt": "Rhyme."})
    assert roles.system_prompt(card, RunSettings(repo="/repo", model="local")) == "Rhyme."


def test_a_constrained_model_is_shown_only_its_own_tools():
    team = [cards.shipped(role) for role in ("pm", "coder", "tester")]
    native = RunSettings(repo="/repo", model="openai:big", team_tools=roles.team_tools(team))
    assert len({roles.tools_shown(card, native) for card in team}) == 1
    constrained = replace(native, models=Models(calls="json"))
    assert "submit_spec" not in roles.tools_shown(team[1], constrained)
