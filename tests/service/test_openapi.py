"""Schemathesis makes requests, valid and not, from the OpenAPI document."""

from collections import Counter

import hypothesis
import pytest
import schemathesis
from hypothesis import strategies
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance
from support.marks import heavy
from support.script import passing
from support.service import SHOUTER, Service, bearer

ENDLESS = ("/api/events", "/api/inbox/stream")


def confine(case, safe):
    """A made-up path, URL, model or setting could reach outside the test's folder."""
    if isinstance(case.query, dict) and "wait" in case.query:
        case.query["wait"] = 0
    if isinstance(body := case.body, dict):
        body.update({k: v for k, v in safe.items() if isinstance(body.get(k), type(v))})
        if case.path == "/api/demo":  # With no folder named, it would make one elsewhere.
            body.setdefault("dir", safe["dir"])
        if isinstance(card := body.get("card"), dict):
            body["card"] = {k: v for k, v in card.items() if k not in ("plugin", "model", "prompt")}
        if isinstance(body.get("wait"), int | float):
            body["wait"] = 0


@pytest.mark.parametrize("examples", [2, *heavy(8)])
def test_no_request_gets_a_server_error_or_an_undocumented_answer(fm, examples):
    service = Service(fm, "[service]\nrate = 10000\n")
    run = service.begin(passing())
    service.meeting(run)
    service.attach("shouter", SHOUTER, "Shouter")
    snapshot = service.api.get(f"/api/runs/{run}")["branches"][0]["snapshot"]
    real = {"run": run, "meeting": run, "snapshot": snapshot, "other": snapshot}
    real |= {"to": "shouter", "agent": "shouter", "target": "main"}
    service.api.post("/api/goals", text="A goal.")
    service.api.post("/api/lessons", text="Sums come first.")
    real |= {"project": "general", "task": "t1", "goal": "g1", "lesson": "l1"}
    folder = str(service.fm.repo)
    safe = {"repo": folder, "dir": folder, "record": "", "source": "", "card": "", "choices": {}}
    safe |= {"path": folder, "knowledge": [], "pipelines": {}, "verify": []}
    safe["model"] = passing().save(service.fm.folder / "fuzz.jsonl")
    schema = schemathesis.openapi.from_url(
        f"{service.url}/openapi.json", headers=bearer(service.token)
    )
    # Two types of one name would be told apart by their modules, which are not public.
    assert not [name for name in schema.raw_schema["components"]["schemas"] if "." in name]
    statuses = Counter()

    def fuzz(operation, mode):
        @hypothesis.settings(
            max_examples=examples,
            derandomize=True,
            database=None,
            deadline=None,
            suppress_health_check=list(hypothesis.HealthCheck),
            phases=[hypothesis.Phase.generate],
        )
        @hypothesis.given(operation.as_strategy(generation_mode=mode), strategies.booleans())
        def attempt(case, aimed):
            for fields in (case.path_parameters, case.query, case.body) if aimed else ():
                if isinstance(fields, dict):
                    fields.update({name: real[name] for name in fields.keys() & real.keys()})
            confine(case, safe)
            checks = [not_a_server_error, response_schema_conformance]
            response = case.call_and_validate(headers=bearer(service.token), checks=checks)
            statuses[response.status_code] += 1

        attempt()

    for operation in (found.ok() for found in schema.get_all_operations()):
        if operation.path not in ENDLESS:
            fuzz(operation, GenerationMode.POSITIVE)
            if operation.method.lower() == "post":
                fuzz(operation, GenerationMode.NEGATIVE)
    assert min(statuses[200], statuses[400], statuses[404]) > 5 * examples, statuses
    assert service.metric("restarts_total") == 0
