"""What a repository can carry, and that none of it leaves the sandbox before it is trusted."""

import json
import os
import sys

import pytest
from folkmoot.actors.board.reviews.records import ReviewProtocol
from folkmoot.actors.board.tasks.definition import Pipeline, Stage, TaskDefinition
from folkmoot.actors.sandbox.sandboxes import KINDS
from folkmoot.actors.sandbox.workspace import SandboxWorkspace
from folkmoot.actors.settings.run import RunSettings, Sandbox
from folkmoot.runtime.config import (
    cards,
    merging,
    settings,
    settings_file,
    skills,
    toml,
    variables,
    workflows,
)
from folkmoot.storage.content import trees
from folkmoot.storage.delivering import exporting
from folkmoot.storage.errors import Error
from folkmoot.storage.files import git as folkmoot_git
from folkmoot.storage.files.scan import scan
from support.bench import new_job
from support.files import commit, git, write

# Each shapes work that stays in the sandbox. `model` and `cards` are safe with some values only.
SAFE = """
    model cards
    limits.width limits.rounds limits.depth limits.concurrency limits.round limits.tokens
    limits.dollars limits.remind_after limits.finish_siblings
    models.calls models.prompts models.context models.max_output models.idle_timeout models.retries
    models.cool_down
    tests.runner tests.command tests.report tests.files tests.folder tests.canary tests.manifests
    tests.invocation tests.support tests.lint
    tests.setup tests.baseline tests.timeout tests.verify tests.parallel tests.hold_out tests.faults
    tests.fault_seconds
    spec.align spec.confirm meetings.explain meetings.questions verify.rewritten
    suspension.technical suspension.cognitive suspension.tries approvals.timeout
"""
HOMES_ALONE = {"service": "host = '0.0.0.0'", "store": "keep_days = 1", "board": "workers = []"}
HOMES_ALONE["tracing"] = "enabled = true"
# With values that must be refused. A default is among them where it would undo the home's choice.
GUARDED = {
    "allowed_hosts": ["['other.example']"],
    "agents": ["[{id = 'a', source = 'own.py:Agent'}]"],
    "hooks": ["[{command = 'true'}]", "[{call = 'own.py:hook'}]", "[{url = 'http://localhost'}]"],
    "guardrails": ["[{name = 'secrets', action = 'off'}]"],
    "models.base_url": ["'http://localhost'", "''"],
    "tests.env": ["{LD_PRELOAD = './own.so'}"],
    "tests.pass_env": ["['OPENAI_API_KEY']"],
    "tests.bind": ["['~']"],
    "tests.hosts": ["['localhost:5432']"],
    "tests.network": ["true"],
    "tests.registries": ["['other.example']"],
    "sandbox.memory_mib": ["1000000", "0"],
    "sandbox.processes": ["100000"],
    "sandbox.disk_mib": ["1000000"],
    "sandbox.enabled": ["false"],
    "sandbox.kind": ["'landlock'", "'auto'"],
    "sandbox.python": ["'own.py'", "''"],
    "sandbox.read": ["['~']"],
    "sandbox.dependencies": ["['.env']", json.dumps(Sandbox().dependencies)],
    "cluster.scheduler": ["'tcp://localhost:1'", "''"],
    "cluster.ca": ["'own.pem'"],
    "cluster.cert": ["'own.pem'"],
    "cluster.key": ["'own.pem'"],
    "cluster.wait": ["1"],
    "suspension.powers": ["['risk']"],
    "suspension.knowledge": ["['..']"],
    "approvals.unattended": ["'allow-network'"],
}
SOME_VALUES = {
    "model": ["'local:own.py'", "'local:owner/repo/file.gguf'", "'replay:own.py'"],
    # Only a card of its own can name a plugin, a program or an MCP server.
    "cards": ["['own.toml']", *(f"['{name}']" for name in cards.programs())],
}


@pytest.fixture
def load(store, tmp_path, repo):
    """The settings of a run. Nothing that they name is run by reading them."""
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    write(repo, {"own.py": code, "own.toml": "role = 'coder'\nplugin = 'own.py:Agent'"})

    def loading(own, home="", *, trusted=False, **environment):
        write(tmp_path, {"home/folkmoot.toml": home, "repo/folkmoot.toml": own})
        if trusted:
            with store.write() as txn:
                settings_file.TRUSTED.put(
                    txn, settings_file.SettingsFile.read(repo).digest(), "someone"
                )
        return merging.load(
            store, tmp_path / "home", repo, variables.read_overrides({}, environment)
        )[0]

    yield loading
    assert not (tmp_path / "ran").exists()


def test_every_setting_is_classed():
    keys = set()
    for name, field in toml.fields_of(settings.Settings).items():
        inner = name not in HOMES_ALONE and toml.section(field)
        keys |= {f"{name}.{key}" for key in inner.__struct_fields__} if inner else {name}
    assert sorted(keys) == sorted([*SAFE.split(), *HOMES_ALONE, *GUARDED])


def test_a_guarded_setting_is_refused_until_the_file_is_trusted(load):
    for key, values in (GUARDED | SOME_VALUES).items():
        for text in (f"{key} = {value}" for value in values):
            with pytest.raises(Error, match=f"sets {key}.*folkmoot trust"):
                load(text)
            load(text, trusted=True)


def test_a_safe_setting_needs_no_trust_and_the_homes_own_are_ignored(load):
    plain = load("")
    for key in SAFE.split():
        section, _, name = key.rpartition(".")
        value = getattr(getattr(plain, section) if section else plain, name)
        assert load(f"{key} = {json.dumps(value)}") == plain
    strictest = "sandbox.enabled = true\ntests.network = false\ntests.bind = []"
    assert load(strictest, "sandbox.enabled = false\ntests.network = true") == plain
    for section, line in HOMES_ALONE.items():
        assert load(text := f"[{section}]\n{line}") == plain != load("", text)


def test_a_safe_setting_cannot_make_use_of_what_the_home_has_opened(load):
    gateway = "model = 'openai:mine'\nmodels.base_url = 'http://localhost'"
    cluster = "cluster.scheduler = 'tcp://localhost:1'"
    assert load("model = 'openai:other'", gateway).model == "openai:other"
    assert load("model = 'anthropic:x'", gateway, FOLKMOOT_MODEL="openai:y").model == "openai:y"
    for own, home in (("model = 'anthropic:x'", gateway), ("tests.setup = 'true'", cluster)):
        assert load(own) != load("")
        with pytest.raises(Error, match="folkmoot trust"):
            load(own, home)
        assert load(own, home, trusted=True) != load("", home)


# Text for agents, rules for the board, and `verify`, whose commands run in the sandbox.
RECIPES = {
    Pipeline: "stages description",
    Stage: "name needs prompt risks tags skip_tags back_to loops",
    ReviewProtocol: "description checklist min_characters sections forbid sources",
    TaskDefinition: """title description goal intent end_state constraints must_haves verify type
        risk priority deadline estimate assignee depends_on about stages tags retries""",
}


def test_every_key_of_a_pipeline_a_protocol_and_a_template_is_known_to_be_safe():
    for shape, keys in RECIPES.items():
        assert set(shape.__struct_fields__) == set(keys.split())


def test_a_recipe_or_a_skill_that_is_a_link_brings_in_nothing_from_outside(tmp_path, repo):
    skill = "---\nname: mine\ndescription: Private.\n---\nText.\n"
    write(tmp_path, {"outside/mine/SKILL.md": skill, "outside/key.toml": "key = 'sk-private'"})
    for name, target in (
        (".agents/skills/mine", "outside/mine"),
        (".agents/skills/other/SKILL.md", "outside/mine/SKILL.md"),
        (".folkmoot/protocols/default.toml", "outside/key.toml"),
    ):
        (repo / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / name).symlink_to(tmp_path / target)
    found = skills.discover(tmp_path / "home", str(repo))
    assert {name: f.skill for name, f in found.items()} == {"mine": None, "other": None}
    with pytest.raises(Error) as error:
        workflows.protocol(tmp_path / "home", str(repo), "odd")
    assert "sk-private" not in str(error.value)


@pytest.mark.parametrize("kind", [pytest.param(k, marks=pytest.mark.sandbox(k)) for k in KINDS])
def test_a_link_among_the_dependencies_shows_no_folder_of_yours(tmp_path, repo, kind):
    files = {"private/key": "sk-private\n", "shared/node_modules/key": "a-package\n"}
    files |= {"repo/.env": "sk-private\n"}
    write(tmp_path, files | {"repo/.venv/pyvenv.cfg": "", "repo/web/README": "", "work/web/x": ""})
    (repo / ".venv/bin").mkdir()
    (repo / ".venv/bin/python").symlink_to(sys.executable)
    links = {"node_modules": "private", "_version.py": "repo/.env", ".venv/lib": "private"}
    links |= {".venv/include": "private/key"}
    for name, target in (links | {"web/node_modules": "shared/node_modules"}).items():
        (repo / name).symlink_to(tmp_path / target)
    lent = ("node_modules", "_version.py", ".venv", "web/node_modules")
    site = SandboxWorkspace(
        RunSettings(repo=str(repo), dependency_dirs=lent, sandbox=Sandbox(kind=kind)),
        tmp_path / "work",
        tmp_path / "home",
    )
    look = f"cat node_modules/key _version.py .venv/lib/key web/*/key {tmp_path}/private/key"
    seen = site.run(["/bin/sh", "-c", look], 60, new_job()).output
    assert "a-package" in seen and "sk-private" not in seen


def test_a_repositorys_git_configuration_starts_no_program(store, tmp_path, repo):
    """A clone has none, but an archive can bring one, and so can a folder within a clone."""
    attributes = "* diff=x\n*.txt filter=x\n"
    write(repo, {"a.txt": "A\n", "gone.md": "Gone\n", ".gitattributes": attributes})
    head, blob = commit(repo), git(repo, "rev-parse", "HEAD:gone.md")
    write(repo, {"gone.md": "Not committed, so a merge needs the blob\n"})
    (repo / ".git/objects" / blob[:2] / blob[2:]).unlink()  # So git wants to fetch it.
    write(tmp_path, {"ran/.keep": ""})
    for hook in ("reference-transaction", "post-index-change", "post-checkout"):
        write(repo, {f".git/hooks/{hook}": f"#!/bin/sh\ntouch {tmp_path}/ran/{hook}\n"})
        (repo / ".git/hooks" / hook).chmod(0o755)
    programs = """core.fsmonitor core.pager core.editor core.sshCommand core.alternateRefsCommand
        filter.x.clean filter.x.smudge diff.x.textconv diff.external gpg.program credential.helper
        remote.origin.uploadpack hook.own.command"""
    config = {key: f"touch {tmp_path}/ran/{key}; false" for key in programs.split()}
    config |= {"remote.origin.url": str(tmp_path), "remote.origin.promisor": "true"}
    config |= {"protocol.allow": "always", "commit.gpgSign": "true"}
    config |= {"hook.own.event": "reference-transaction"}
    for key, value in config.items():
        git(repo, "config", key, value)

    assert scan(store, repo, ask_git=True).files == 3 and folkmoot_git.head(repo) == head
    start = scan(store, repo, ask_git=True).tree

    def work(name):
        changed = trees.update(store, start, {name: trees.put_bytes(store, b"B\n")})
        return exporting.Work(repo, head, start, changed)

    with pytest.raises(Error, match="not trusted"):
        exporting.new_branch(store, work(b"a.txt"), "work", "Work")
    with pytest.raises(Error, match="git failed"):
        exporting.new_branch(store, work(b"gone.md"), "work", "Work")
    assert b"+B" in exporting.patch(store, work(b"b.md"))
    exporting.new_branch(store, work(b"b.md"), "work", "Work")
    assert os.listdir(tmp_path / "ran") == [".keep"]


def test_your_own_git_configuration_changes_no_patch(store, tmp_path, monkeypatch):
    old, new = (trees.put_bytes(store, text) for text in (b"a\n\nb\nc\n", b"a\n\nB\nc\n"))
    change = trees.Change(b"a.txt", old, new)

    def results():
        return folkmoot_git.patch(store, [change]), folkmoot_git.hunks(store, change)

    plain = results()
    config = f"[safe]\nbareRepository = explicit\n[core]\nattributesFile = {tmp_path}/attributes\n"
    write(tmp_path, {"config": config, "attributes": "*.txt -diff\n"})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    monkeypatch.setenv("GIT_DIFF_OPTS", "-u9")
    assert results() == plain
