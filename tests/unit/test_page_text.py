"""Names, advice and Markdown, as pages show them."""

import ast
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest
from folkmoot.runtime.operations.names import Names, Piece, without_addresses
from folkmoot.runtime.web import advice, markdown

ROOT = Path(__file__).parents[2]
RUN = "0123456789"
MEETING = "abcdef0123"
TABLE = "|a" * 200 + "\n" + "|-" * 200 + "\na" * 200  # Each short row is filled up.


class Known(Names):
    def __init__(self):
        super().__init__(None)
        self._found = {RUN: Piece("Add it", "/runs/r"), MEETING: Piece("Add it", "/meetings/m")}


def shown(text):
    pieces = advice.in_error(text, Known())
    return "".join(f"[{text}]({page})" if page else text for text, page in pieces)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("human://dana.k paused it.", "dana.k paused it."),
        (f"coder/{RUN}/b1 and pm/{RUN}.", "coder b1 and pm."),
        ("writer/task-g1.a/g1.a asks.", "writer g1.a asks."),
        (f"The git branch folkmoot/{RUN}", None),
        ("See src/task-queue/main.py", None),
    ],
)
def test_an_address_becomes_a_name_and_a_path_stays(text, named):
    assert without_addresses(text) == (named or text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"Run {RUN} cannot move.", "Run [“Add it”](/runs/r) cannot move."),
        (f"Meeting {MEETING} is closed.", "Meeting on [“Add it”](/meetings/m) is closed."),
        ("It waits for approval 9999999999.", "It waits for approval."),
        ("Commit 9999999999 is gone.", None),
        ("See `folkmoot task list`.", "See [the board](/board)."),
        ("See `folkmoot task show t1`.", "See [the task's page](/tasks/t1)."),
        (f"To carry on: folkmoot resume {RUN}", f"To carry on: [“Resume”](/runs/{RUN})"),
        ("Use: folkmoot apply shop", "Use: [“Apply”](/projects/shop)"),
        (
            "So: folkmoot trust --repo '/a b&c'",
            "So: [“Trust a repository”](/trust?repo=%2Fa%20b%26c)",
        ),
        ("So: folkmoot resume //elsewhere", "So: [“Resume”](/runs/%2F%2Felsewhere)"),
        ("Decide again with --overrule.", "Decide again with “Reverse their decision”."),
        ("If you mean that, add --yes.", "If you mean that, choose “Go on all the same”."),
        ("Pass --model.", "Pass the model."),
        ("So: folkmoot eval --model x", None),
        ("So: folkmoot resume 'open", None),
    ],
)
def test_ids_commands_and_options_become_links_and_labels(text, expected):
    assert shown(text) == (expected or text)


# No page shows what these say, or no page can do what they advise.
FOR_THE_TERMINAL = (
    "runtime/cli/",
    "runtime/client.py",
    "runtime/connection/",
    "runtime/mcp_server.py",
    "runtime/operations/evaluation/",
    "runtime/operations/admin/doctor.py",
    "runtime/operations/admin/initialising.py",
    "runtime/home/backups.py",
    "runtime/http/server.py",
    "runtime/web/advice.py",
    "actors/commit_trials/",
    # Only commands and the API start a verification, or open a pull request.
    "runtime/forge/",
    "runtime/launch/changes.py",
    "runtime/launch/installing.py",
    "runtime/operations/verify/",
    "storage/files/committed_files.py",
    "storage/files/revisions.py",
)
NO_BUTTON = (
    "folkmoot ui",  # For a person who is not signed in.
    "folkmoot x",  # The command is worked out.
    "folkmoot backup",  # No page makes a backup.
    "--damaged",  # An option of that command.
    "--ctx-size",  # It is llama.cpp's.
    "--no-sandbox",  # That is for whoever starts the service.
    "--set",  # The form sends nothing unless a field has changed.
)
_ADVICE = re.compile(r"\bfolkmoot [a-z]+|(?<!\S)--[a-z]+(?:-[a-z]+)*")


def sentences(path):
    """Yield each string that reads as a sentence, with x1 for what it interpolates."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    skipped = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
    skipped |= {id(v) for node in nodes if isinstance(node, ast.JoinedStr) for v in node.values}
    for node in nodes:
        if isinstance(node, ast.JoinedStr | ast.Constant) and id(node) not in skipped:
            parts = node.values if isinstance(node, ast.JoinedStr) else [node]
            text = "".join(str(p.value) if isinstance(p, ast.Constant) else "x1" for p in parts)
            if re.match(r"[A-Z][a-z]* [^\n]*|x1 .*[.:]|.*\bfolkmoot [a-z]", text):
                yield text


def test_every_command_and_option_that_the_runtime_advises_has_a_control_on_a_page():
    left = [
        f"{path.relative_to(ROOT)}: {text}"
        for folder in ("actors", "runtime", "storage")
        for path in sorted((ROOT / folder).rglob("*.py"))
        if not str(path.relative_to(ROOT)).startswith(FOR_THE_TERMINAL)
        for text in sentences(path)
        if set(_ADVICE.findall(re.sub(r"\bgit [^`]*", "", shown(text)))) - set(NO_BUTTON)
    ]
    assert not left, "\n".join(["Add it to runtime/web/advice.py:", *left])


class Elements(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.found = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, dict(attributes)))


def test_markdown_is_rendered_and_code_keeps_its_marks():
    html = markdown.to_html(
        "# Done\n**All** of `it`, in __init__.py: a*b*c\nNext\n\n3. one\n\n|a|\n|-:|\n|1|\n"
        "\n```x\n<b>\n```\n[Docs](https://example.com/?a=1&b=2)"
    )
    for part in (
        "<h3>Done</h3>",
        "<strong>All</strong> of <code>it</code>, in __init__.py: a*b*c<br>Next",
        '<ol start="3"><li>one</li></ol>',
        "<td>1</td>",
        '<pre class="block">&lt;b&gt;\n</pre>',
        '<a href="https://example.com/?a=1&amp;b=2"',
    ):
        assert part in html
    assert markdown.to_text("It gave up: ## Why\nNo `a: ## b`.") == "It gave up: Why No a: ## b."
    assert markdown.to_text("# Done\n- **All** of `__it__` in __a__.py") == (
        "Done All of __it__ in __a__.py"
    )


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script> <img src=x onerror=alert(1)>",
        "![a](https://example.com/a.png) ![b](data:image/png;base64,AA)",
        "[a](javascript:alert(1)) [b](JaVaScRiPt&#58;alert(1)) <javascript:alert(1)>",
        "[a](data:text/html,x) [b](//example.com) [c](/sign-out) [d](vbscript:x) [e]()",
        "[a]\n\n[a]: javascript:alert(1)",
        '```"><img src=x>\na\n```',
        "a &#x202e; \u202e \x1b",
    ],
)
def test_markdown_makes_no_element_that_runs_loads_or_leads_astray(text):
    html = markdown.to_html(text)
    assert {tag for tag, _ in Elements(html).found} <= {"div", "p", "pre"}
    assert "\u202e" not in html and "\x1b" not in html


@pytest.mark.parametrize(
    "text",
    ["> " * 17 + "end", "- " * 9 + "end", "**a** " * 4000 + "end", "*a* " * 4000 + "end", TABLE],
    ids=["quotes", "lists", "length", "marks", "cells"],
)
def test_markdown_past_a_limit_is_shown_whole_as_it_was_written(text):
    assert markdown.to_html(text) == f'<div class="prose">{text.replace(">", "&gt;")}</div>'


def test_a_command_in_a_webhooks_text_keeps_its_id():
    class OneRun(Names):
        def find(self, id):
            return Piece("Double it", f"/runs/{id}")

    text = OneRun(None).in_text("human://ann paused 0a1b2c3d4e. Next: folkmoot resume 0a1b2c3d4e")
    assert text == "ann paused “Double it”. Next: folkmoot resume 0a1b2c3d4e"
