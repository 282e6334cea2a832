"""The manual names only what exists, and names all that a person can use."""

import itertools
import re
import tomllib
from pathlib import Path

import click
import msgspec
import pytest
from folkmoot.runtime.cli.main import main
from folkmoot.runtime.config.settings import Settings
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
DEFAULTS = msgspec.json.decode(msgspec.json.encode(Settings()))
TOKENS = {
    page: MarkdownIt("gfm-like", {"linkify": False}).parse(page.read_text()) for page in PAGES
}
ALSO_IN_MEETINGS = ("resume", "tool")  # Alone, these may be short for `meeting …`.
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def inline(page, kind):
    return [child for token in TOKENS[page] for child in token.children or () if child.type == kind]


def spans(page):
    return [token.content for token in inline(page, "code_inline")]


def blocks(page, *languages):
    return [
        each.content for each in TOKENS[page] if each.type == "fence" and each.info in languages
    ]


def anchors(page):
    pairs = itertools.pairwise(TOKENS[page])
    titles = [title.content for opening, title in pairs if opening.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def subcommands(command):
    if not isinstance(command, click.Group):
        return {}
    context = click.Context(command)
    return {name: command.get_command(context, name) for name in command.list_commands(context)}


def options(command):
    """Those of the command, and of any beneath it: `goal TEXT --budget` has a hidden one."""
    own = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
    return own.union({"--help"}, *map(options, subcommands(command).values()))


def command_lines(page):
    """Yield the words of each command that is shown, without `folkmoot` and what is quoted."""
    shown = [line for block in blocks(page, "sh", "text") for line in block.splitlines()]
    lines = [found for line in shown for found in re.findall(r"\bfolkmoot ([a-z].*)", line)]
    for span in spans(page):
        first, _, rest = span.partition(" ")
        if first == "folkmoot" and rest[:1].islower():
            lines.append(rest)
        elif first in subcommands(main) and first not in ALSO_IN_MEETINGS and " --" in span:
            lines.append(span)
    for line in lines:
        unquoted = re.sub(r"\"[^\"]*\"|'[^']*'", "TEXT", line)
        yield re.split(r" [#|&;]", unquoted)[0].split()


@each_page
def test_every_link_leads_to_a_file_and_its_heading(page):
    targets = [link.attrs["href"] for link in inline(page, "link_open")]
    targets += [image.attrs["src"] for image in inline(page, "image")]
    broken = []
    for target in targets:
        path, _, anchor = target.partition("#")
        file = (page.parent / path).resolve() if path else page
        if "://" in target:
            continue
        if not file.exists() or (anchor and anchor not in anchors(file)):
            broken.append(target)
    assert not broken


@each_page
def test_every_path_in_the_source_exists(page):
    paths = [
        span for span in spans(page) if re.fullmatch(r"(actors|runtime|storage)/[\w./]*", span)
    ]
    assert not [path for path in paths if not (ROOT / path).exists()]


@each_page
def test_every_command_and_its_options_exist(page):
    unknown = []
    for words in command_lines(page):
        command = main
        for word in itertools.takewhile(lambda word: re.fullmatch("[a-z][a-z-]*", word), words):
            if not subcommands(command):
                break
            if word not in subcommands(command):
                unknown.append(" ".join(words))
                break
            command = subcommands(command)[word]
        given = set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", " ".join(words)))
        unknown += [f"{words[0]} {option}" for option in given - options(command)]
    assert not unknown


def test_every_command_is_listed():
    listed = {span.split()[0] for span in spans(ROOT / "docs/commands.md")}
    assert not subcommands(main).keys() - listed


@each_page
def test_every_setting_exists(page):
    """An event or a file may be spelled as a setting is, so this goes by the main sections."""
    found = [
        re.match(r"(tests|limits|sandbox|service|board|cluster)\.(\w+)", span)
        for span in spans(page)
    ]
    named = [match for match in found if match and match[2] not in ("py", "md", "log")]
    assert not [match[0] for match in named if match[2] not in DEFAULTS[match[1]]]


def test_the_defaults_that_are_shown_are_the_real_ones():
    shown = tomllib.loads(blocks(ROOT / "docs/settings.md", "toml")[0])
    assert msgspec.json.decode(msgspec.json.encode(msgspec.convert(shown, Settings))) == DEFAULTS


def test_every_setting_is_named():
    manual = "\n".join(page.read_text() for page in PAGES if page.parent.name == "docs")
    sections = {name: keys for name, keys in DEFAULTS.items() if isinstance(keys, dict)}
    missing = [
        f"{section}.{key}"
        for section, keys in sections.items()
        for key in keys
        if not re.search(rf"{section}\.{key}\b|^{key} = |`{key}`", manual, re.MULTILINE)
    ]
    assert not missing
