"""Every route and MCP tool, asked for by every caller."""

import json
import re
from typing import get_args

import access_rules as rules
from access_world import refuses, sample
from folkmoot.runtime import mcp_server
from folkmoot.runtime.config import cards
from folkmoot.runtime.home import identity
from folkmoot.runtime.http import mcp
from folkmoot.runtime.operations.catalog import OPERATIONS

KINDS = {kind.ROUTE: kind for kind in OPERATIONS.values()}
EXERCISE = {"id": "x", "requirement": "X.", "module": "x", "function": "x"}
EXERCISE["cases"] = [{"args": [], "returns": 1}]


def test_every_card_and_level_has_rules():
    assert set(cards.shipped_names()) == rules.CARDS
    assert set(get_args(identity.Level)) == rules.LEVELS


def test_every_route_and_tool_has_a_rule(world):
    served = {
        f"{method} {re.sub(r':str}', '}', route.path)}"
        for route in world.routes
        for method in route.methods - {"OPTIONS"}
    }
    assert served | {f"POST {mcp.PATH}"} == rules.ROUTES.keys()
    assert {name: kind.ROUTE for name, kind in mcp_server.TOOLS.items()} == rules.TOOLS


def fields_for(world, route):
    """They name real things, so that the checks behind the first one are reached too.

    What only an owner may do has no such check, and is given names that lead nowhere.
    """
    task = world.held_task() if "/tasks" in route else ""
    known = {"project": "app", "task": task}
    if rules.ROUTES[route] != rules.OWNER:
        known |= {"run": world.run, "meeting": world.meeting, "goal": world.goal, "branch": "main"}
        known |= {"snapshot": world.snapshot, "other": world.snapshot}
    known |= {
        "POST /api/runs": {"repo": world.repo},  # It has no model, so no run comes of it.
        "POST /api/verifications": {"repo": world.repo, "base": "no-such-ref"},
        "POST /api/feedback": {"repo": world.repo, "base": "no-such-ref"},
        "POST /api/demo": {"dir": "nowhere"},
        "POST /api/trials": {"exercise": EXERCISE, "choices": {"flags": {"no_such_setting": 1}}},
        "POST /api/history/replays": {"commit": "0" * 40},
        "POST /api/runs/{run}/reproductions": {"tree": "0" * 32},
        "POST /api/history/verifications": {"commit": "0" * 40},
        "POST /api/history/trials": {"commit": "0" * 40},
        "POST /api/meetings/{meeting}/decisions": {"decision": "accept"},
        "POST /api/groups": {"group": "#open"},
        "POST /api/projects/{project}/tasks": {"parent": task, "title": "A part", "goal": ""},
        f"POST {rules.TASK}/status": {"status": "working"},
    }.get(route, {})
    if kind := KINDS.get(route):
        return sample(kind, known)
    real = {"meetings": world.meeting, "goals": world.goal, "tasks": task, "projects": "app"}
    known["id"] = real.get(route.split("/")[1], "nothing")
    return {name: known.get(name, "nothing") for name in re.findall(r"{(\w+)}", route)}


def walk(world, who, ask):
    """Those whose outcome is not the rule's.

    The refused go first, while nothing has changed. Then one alone, which fills the caches.
    """
    wrong, (refused, (first, *others)) = {}, world.divided(who)
    for allowed, callers in ((False, refused), (True, [first]), (True, others)):
        for caller, (code, detail) in zip(callers, ask(callers), strict=True):
            if refuses(code, detail) == allowed or code == "fault":
                wrong[caller.name] = f"{code}: {detail}"[:200]
    return wrong


def problem(status, body):
    said = json.loads(body) if status >= 400 and body.startswith(b'{"error"') else {}
    return said.get("error", str(status)), said.get("detail", "")


def test_each_route_lets_in_those_of_its_rule_and_no_others(world):
    def wrong_at(route, who):
        (method, path), fields = route.split(), fields_for(world, route)
        path = re.sub(r"{(\w+)}", lambda name: str(fields.pop(name[1])), path)

        def own(caller):
            return {"secret": caller.token} if path == "/sign-in" and method == "POST" else fields

        def ask(callers):
            return [problem(*answer) for answer in world.ask_all(callers, method, path, own)]

        return walk(world, who, ask)

    found = {route: wrong_at(route, who) for route, who in rules.ROUTES.items()}
    assert not {route: wrong for route, wrong in found.items() if wrong}


def rpc(world, callers, method, **params):
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return world.ask_all(callers, "POST", mcp.PATH, lambda _: request)


def test_each_mcp_tool_lets_in_those_of_its_rule_and_is_listed_for_them(world):
    world.held_task()
    known = [caller for caller in world.callers if caller.token]
    listed = {
        caller.name: {tool["name"] for tool in json.loads(body)["result"]["tools"]}
        for caller, (_, body) in zip(known, rpc(world, known, "tools/list"), strict=True)
    }

    def outcome(status, body):
        if status != 200:
            return problem(status, body)
        result = json.loads(body)["result"]
        said = result["content"][0]["text"]
        return (result["_meta"]["folkmoot/error"], said) if result.get("isError") else ("", "")

    def wrong_at(tool, route):
        who, call = rules.ROUTES[route], {"name": tool, "arguments": fields_for(world, route)}
        hidden = [c.name for c in known if c.within(who) and tool not in listed[c.name]]
        return dict.fromkeys(hidden, "not listed") | walk(
            world, who, lambda some: [outcome(*a) for a in rpc(world, some, "tools/call", **call)]
        )

    found = {tool: wrong_at(tool, route) for tool, route in rules.TOOLS.items()}
    assert not {tool: wrong for tool, wrong in found.items() if wrong}
    for_all = {"receive", "acknowledge_mail"}
    assert {c.name for c in known if listed[c.name] - for_all} == {
        c.name for c in known if c.within(rules.BOARD | rules.BADGE | {"stray"})
    }
