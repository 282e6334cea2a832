"""Checking a spec that the pm handed in, and writing it out for those who work from it."""

import re

from msgspec.structs import replace

from ...storage.errors import Error
from ...storage.text import headline
from ..agents.control_tools.reports import Module, Spec
from ..settings.runner_profiles import RunnerProfile
from . import contract
from .records import Baseline
from .runners.cases import Names

MAX_SPEC = 100_000
MAX_CRITERIA = 200
MAX_START = 50  # Characters by which a criterion is known again.
PLACEHOLDERS = {"pass", "raise", "NotImplementedError", "todo", "unimplemented"}
IMPORTS = "Test files begin with"


def check(
    spec: Spec, kind: str, profile: RunnerProfile, baseline: Baseline, has_code: bool
) -> tuple[Spec, list[str]]:
    """Return the spec in its final form, and its problems. `kind` is the person's, if any."""
    sources = sum(len(module.signatures) for module in spec.contract)
    if len(spec.criteria) > MAX_CRITERIA or sources > MAX_SPEC or len(render(spec)) > MAX_SPEC:
        return spec, [f"A spec has at most {MAX_CRITERIA} criteria and {MAX_SPEC:,} characters."]
    modules, problems = _tidy_contract(spec.contract, profile)
    spec = replace(spec, kind=kind or spec.kind, contract=modules)
    if not kind and spec.kind == "docs" and modules:
        problems.append("A spec with a contract changes code, so its kind is not docs.")
    if not kind and spec.kind == "refactor" and not has_code:
        problems.append("There is no code to refactor, so the kind is change.")
    if spec.kind == "change" and not has_code and not modules and not problems:
        problems.append("The contract is empty. Name the file and the signatures to be tested.")
    if not spec.criteria:
        problems.append("A spec needs at least one criterion.")
    problems += _commands_without_a_criterion(spec)
    supersedes, unknown = existing_tests(spec.supersedes, baseline)
    problems += [
        f"supersedes names {name!r}, which is no test. Use path::name." for name in unknown
    ]
    if supersedes and spec.kind == "docs":
        problems.append("A spec of the kind docs supersedes no test.")
    return replace(spec, supersedes=supersedes), problems


def _tidy_contract(written: list[Module], profile: RunnerProfile) -> tuple[list[Module], list[str]]:
    """Return the contract's sound modules, less any files of tests, and the others' problems."""
    modules: list[Module] = []
    problems: list[str] = []
    for module in written:
        try:
            modules.append(contract.tidy(module, profile))
        except Error as error:
            problems.append(str(error))
    return [module for module in modules if not profile.is_test(module.path.encode())], problems


def _commands_without_a_criterion(spec: Spec) -> list[str]:
    count = len(spec.criteria)
    return [
        f"`{check.command}` must check a criterion from 1 to {count}."
        for check in spec.commands
        if not 1 <= check.criterion <= count
    ]


def existing_tests(names: list[str], baseline: Baseline) -> tuple[list[str], list[str]]:
    """Return the ids of the cases, functions, classes or files named, and the unknown names."""
    names = [name.strip() for name in names if name.strip()]
    if not baseline.ran:
        return [name for name in names if "::" in name], []
    if not baseline.cases:  # With no tests to supersede, whatever is named is harmless.
        return [], []
    known = Names(baseline.cases)
    groups = {name: known.groups(name) for name in names}
    ids = dict.fromkeys(group for named in groups.values() for group in named)
    return list(ids), [name for name in names if not groups[name]]


def render(spec: Spec) -> str:
    return _joined(_sections(spec))


def for_forks(handed_in: Spec, accepted: Spec) -> str:
    """Return what a fork of the pm lacks: the criteria's numbers, and what the check changed."""
    before = _sections(handed_in)
    sections = _sections(accepted)
    changed = {
        title: body or ["None."]
        for title, body in sections.items()
        if _without_layout(body) != _without_layout(before.get(title, []))
    }
    starts = [f"{n}. {headline(text, MAX_START)}" for n, text in enumerate(accepted.criteria, 1)]
    return _joined({"Its criteria's numbers": starts, IMPORTS: sections[IMPORTS], **changed})


def had_logic(handed_in: Spec, accepted: Spec) -> bool:
    """Whether the check has taken code out of the contract, beyond comments and placeholders."""

    def words(spec: Spec) -> set[str]:
        code = "\n".join(module.signatures for module in spec.contract)
        return set(re.findall(r"\w+", re.sub(r"(#|//) .*", "", code)))

    return bool(words(handed_in) - words(accepted) - PLACEHOLDERS)


def _without_layout(lines: list[str]) -> str:
    return "".join("".join(lines).split()).replace('"', "'")


def _sections(spec: Spec) -> dict[str, list[str]]:
    return {
        f"Spec ({spec.kind})": [spec.description],
        "Criteria": [f"{number}. {text}" for number, text in enumerate(spec.criteria, 1)],
        "Checked by a command": [f"{c.criterion}. {c.command}" for c in spec.commands],
        "Boundary cases": [f"- {text}" for text in spec.boundaries],
        "Known ambiguities": [f"- {text}" for text in spec.ambiguities],
        "Contract": [f"# {module.path}\n{module.signatures}" for module in spec.contract],
        IMPORTS: contract.imports(spec.contract),
        "Superseded tests": [f"- {test}" for test in spec.supersedes],
        "Design notes": [spec.design] if spec.design.strip() else [],
    }


def _joined(sections: dict[str, list[str]]) -> str:
    return "\n\n".join("\n".join([f"{title}:", *body]) for title, body in sections.items() if body)
