"""A seeded, erratic coder and a seeded, erratic person, against what must always hold."""

import random
import signal

import pytest
from folkmoot.runtime.client import Error
from support.command import branches
from support.files import write
from support.marks import heavy
from support.script import RIGHT, WRONG, hand_in, opening, spec
from support.service import Service

CODER = f"""import random
from folkmoot.actors import Agent

class Coder(Agent):
    def on_assignment(self, job):
        self.state["n"] = self.state.get("n", 0) + 1
        roll = random.Random(f"SEED {{self.address.split('/')[-1]}} {{self.state['n']}}").random()
        if roll < 0.1:
            raise RuntimeError("A crash.")
        if roll < 0.2:
            self.give_up("No idea.")
        elif "fork" in job.ends:
            self.hand_in("fork", observed="o", tried="t", cause="c", directions=["a", "b"])
        else:
            self.write("calc.py", {RIGHT!r} if roll > 0.7 else {WRONG!r} + f"# {{roll}}")
            self.hand_in("submit", summary="It works.")
"""
VERBS = ("accept", "accept", "resume", "fork", "abandon", "terminate", "adjust-requirement")


@pytest.mark.parametrize("seed", [0, *heavy(1, 2)])
def test_any_decisions_lead_to_a_truthful_meeting_and_lose_nothing(fm, seed):
    card = 'role = "coder"\nplugin = "coder.py:Coder"\n'
    write(fm.home, {"coder.py": CODER.replace("SEED", str(seed)), "coder.toml": card})
    service = Service(fm, 'cards = ["coder.toml"]\n[limits]\nwidth = 2\nrounds = 1\ndepth = 1\n')
    script = opening()
    for _ in range(12):
        script.say("pm", spec()).say("tester", hand_in("test_two", "test_five"))
    run, dice, kept = service.begin(script), random.Random(seed), set()

    def settled():
        view = service.settled(run)
        return {key: view[key] for key in ("state", "meeting", "branches", "accepted")}

    for _ in range(12):
        if settled()["state"] in ("suspended", "aborted"):
            service.api.post("/api/meetings", run=run)
        view = settled()
        assert view["state"] == "meeting"
        for branch in view["branches"]:
            assert branch["state"] in ("suspended", "merged")
            files = service.api.get(f"/api/meetings/{run}/diff", target=branch["id"])["patch"]
            # A fork that gave up before it changed anything was never tested.
            right = bool(branch["tests"] and "n * 2" in files and not branch["stale"])
            assert branch["passes"] == right, branch
        nodes = {node["id"] for node in service.api.get(f"/api/runs/{run}/tree")["nodes"]}
        chains = (service.api.get(f"/api/snapshots/{id}/side-chain")["items"] for id in [*nodes])
        nodes |= {side["id"] for chain in chains for side in chain}
        assert kept <= nodes and {b["snapshot"] for b in view["branches"]} <= nodes
        kept, names = nodes, [*branches(view), "", "tester"]
        try:
            service.api.post(
                f"/api/meetings/{run}/decisions",
                decision=dice.choice(VERBS),
                target=dice.choice(names),
                into=dice.choice(["main", *branches(view)]),
                replace=dice.random() < 0.5,
                prompt="Try again.",
            )
        except Error as refusal:
            assert refusal.code in ("invalid", "conflict") and settled() == view
        if dice.random() < 0.1:
            service.restart(signal.SIGKILL)
    assert not [a for a in service.audit() if a["outcome"] == "restarted" and "coder" not in str(a)]
