"""Each kind of file that people write: a clean sample, and what the product makes of one."""

from collections.abc import Callable
from typing import NamedTuple

from folkmoot.actors.models.replay import Replay
from folkmoot.runtime.cli.commands.eval import read_exercises
from folkmoot.runtime.config import cards, settings_file, skills, toml, workflows
from folkmoot.runtime.operations.board import task_lines
from folkmoot.runtime.operations.runs import starting
from folkmoot.runtime.service import task_file
from folkmoot.storage.errors import Error
from support.files import write

WORDS = "Café Žluť Привет 名前 مرحبا 🙂"


class Kind(NamedTuple):
    name: str  # Within the home.
    read: Callable  # Takes the home and the file.
    sample: str

    def of(self, home, content):
        return self.read(write(home, {self.name: content}), home / self.name)


def _skill(home, path):
    (found,) = skills.discover(home, "").values()
    if found.problem:
        raise Error(found.problem)
    return found.skill


def _inbox(home, path):
    with path.open("rb") as file:
        return [
            task_lines.parse(line, {})
            for line in task_file._lines(file)
            if not task_file._blank(line)
        ]


KINDS = {
    "requirement": Kind(
        "requirement.md",
        lambda home, path: starting.checked_requirement(toml.read_text(path)),
        f"# Totals\n\nSum {WORDS}.\n",
    ),
    "card": Kind(
        "card.toml",
        lambda home, path: cards.load(str(path)),
        f'''role = "coder"
workspace = ["read", "write"]
tools = ["read_file", "submit"]
reads = ["spec"]
capabilities = ["claim"]
handles = ["docs"]
prompt = """Be brief.
{WORDS}"""
[sends]
board = ["query"]
[phases]
start = "Warming up"
[temperament]
on_call = false
''',
    ),
    "settings": Kind(
        "folkmoot.toml",
        lambda home, path: settings_file.SettingsFile.read(home).layer,
        f"""model = "openai:Mine"
[limits]
round = "call"
dollars = 1.5
[tests]
env = {{ Mixed_Case = "Kept" }}
[[guardrails]]
name = "{WORDS}"
action = "block"
commands = ['rm\\S*']
[[hooks]]
events = ["meeting.*"]
command = "true"
""",
    ),
    "pipeline": Kind(
        "pipelines/own.toml",
        lambda home, path: workflows.pipeline(home, "", "Own"),
        f"""description = "{WORDS}"
[[stages]]
name = "write"
needs = "docs"
tags = ["long"]
skip_tags = ["short"]
[[stages]]
name = "check"
needs = "review"
risks = ["high"]
back_to = "write"
""",
    ),
    "template": Kind(
        "templates/own.toml",
        lambda home, path: workflows.template(home, "", "own"),
        f'title = "{WORDS}"\npriority = "high"\nrisk = "low"\nestimate = 30\n',
    ),
    "protocol": Kind(
        "protocols/own.toml",
        lambda home, path: workflows.protocol(home, "", "own"),
        f"sections = ['{WORDS}']\nforbid = ['\\bTBD\\b']\nsources = true\n",
    ),
    "skill": Kind(
        "skills/café/SKILL.md",
        _skill,
        f"---\nname: café\ndescription: {WORDS}\nmetadata:\n  status: draft\n---\nGrind.\nPour.\n",
    ),
    "inbox": Kind(
        "inbox.jsonl",
        _inbox,
        f'{{"title": "{WORDS}", "priority": "high", "deadline": "2027-01-31"}}\n'
        '{"event": "status", "task": "one", "status": "working", "agent": "bot"}\n',
    ),
    "replay": Kind(
        "replies.jsonl",
        lambda home, path: {w: (r.text, r.calls) for w, r in Replay(str(path))._lines.items()},
        f'{{"agent": "pm", "text": "{WORDS}", "calls": [{{"name": "list_files"}}]}}\n'
        '{"agent": "coder", "branch": "b1", "text": "Two"}\n',
    ),
    "eval": Kind(
        "tasks.jsonl",
        lambda home, path: read_exercises(path, ()),
        f'{{"id": "one", "requirement": "{WORDS}", "module": "m", "function": "f", '
        '"cases": [{"args": [1], "returns": 2}]}\n',
    ),
}
