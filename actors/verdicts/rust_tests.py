"""The tests within a file of Rust code, and the ways in which an edit could bend them."""

import functools
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tree_sitter import Node

from ..parsing import rust, syntax
from ..parsing.outlines import field_of, text_of

MODULE = "<module>"  # Stands for the name of what has none.
MAX_DEPTH = 100
_CONTAINERS = ("mod_item", "impl_item", "trait_item")
_ATTRIBUTES = ("attribute_item", "inner_attribute_item")
# These patterns are for an attribute's tokens, with nothing between them.
_MARKS_A_TEST = re.compile(
    r"#!?\[((\w+::)*(test|rstest|test_case|\w+_test|quickcheck|proptest|bench)[(\]]"
    r"|cfg\((all\((.*,)?)?(doc)?test[,)]|cfg\(any\(((doc)?test,?)+\))"
)
# As in `cfg(any(test, feature = "extra"))`, which only adds an item.
_ALSO_FOR_TESTS = re.compile(r"#\[cfg\(any\((?!.*not\()(.*,)?test[,)]")
_HARMLESS = re.compile(r"#!?\[(allow|warn|deny|expect|doc|rustfmt|inline|must_use)\b")
_DECIDES_WHAT_IS_BUILT = re.compile(r"#!?\[(cfg|path)\b|#!?\[cfg_attr\(.*\b(cfg|path|test\)\])")
_ASSERTIONS = {
    *("assert", "assert_eq", "assert_ne", "debug_assert", "debug_assert_eq", "debug_assert_ne"),
    *("panic", "matches", "unreachable", "test"),
}
_COMPARISONS = ("PartialEq", "PartialOrd", "Deref")
_FENCED = re.compile(r"(?ms)^[ \t]*(```+|~~~+)([^\n]*)\n(.*?)(?:^[ \t]*\1|\Z)")
_INDENTED = re.compile(r"(?m)(?:^ {4,}\S.*\n?)+")
_RUNS = re.compile(r"rust|should_panic|no_run|compile_fail|edition\d+|E\d+|test_harness")
_DOC_MARKS = re.compile(r"(?m)^[ \t]*(?://[/!]|/\*[*!]|\*(?!/)) ?|\*/\Z")


@dataclass(frozen=True)
class _Item:
    """Something that a file declares, and where."""

    node: Node
    attributes: tuple[str, ...]  # Its own.
    modules: tuple[str, ...]  # The names of those around it.
    # The names and attributes of all that is around it. They decide whether it is built.
    context: tuple[str, ...]
    for_tests: bool
    docs: str

    @property
    def name(self) -> str:
        return field_of(self.node, "name")

    @property
    def piece(self) -> str:
        """All that makes it what it is. The items inside a container answer for themselves."""
        body = self.node.child_by_field_name("body") if self.node.type in _CONTAINERS else None
        tokens = syntax.tokens(self.node, lambda node: node != body)
        return repr((self.context, self.attributes, tokens))


@dataclass
class _File:
    items: list[_Item] = field(default_factory=list[_Item])
    examples: dict[str, set[str]] = field(default_factory=dict[str, set[str]])
    code: list[bytes] = field(default_factory=list[bytes])  # The tokens outside the tests.
    words: list[str] = field(default_factory=list[str])  # All its tokens.


@functools.lru_cache(maxsize=8)
def _read(data: bytes, all_for_tests: bool) -> _File:
    root = syntax.parse(syntax.RUST, data)
    file = _File(words=[token.decode(errors="replace") for token in syntax.tokens(root)])
    test_macros = {
        field_of(node, "name")
        for node in root.children
        if node.type == "macro_definition" and "#[test]" in _joined(node)
    }
    top = _Item(root, (), (), (), all_for_tests, "")
    file.items = list(_items_in(top, root, test_macros))
    for item in [_with_inner_marks(top, root), *file.items]:
        conditions = [mark for mark in item.attributes if _DECIDES_WHAT_IS_BUILT.match(mark)]
        for example in examples(item.docs):
            piece = repr((item.context, conditions, example))
            file.examples.setdefault(item.name or MODULE, set()).add(piece)
    tests = {item.node.id for item in file.items if item.for_tests}

    def is_code(node: Node) -> bool:
        while node.type == "attribute_item" and node.next_named_sibling:
            node = node.next_named_sibling
        return node.id not in tests

    file.code = syntax.tokens(root, is_code)
    return file


def is_for_tests(node: Node) -> bool:
    """Whether an attribute such as `#[test]` or `#[cfg(test)]` is on `node`, or is `node`."""
    mark = node if node.type == "attribute_item" else node.prev_named_sibling
    while mark and (mark.type == "attribute_item" or "comment" in mark.type):
        if _MARKS_A_TEST.match(_joined(mark)):
            return True
        mark = mark.prev_named_sibling
    return False


def _joined(node: Node) -> str:
    return b"".join(syntax.tokens(node)).decode(errors="replace")


def _with_inner_marks(item: _Item, body: Node) -> _Item:
    """Return `item` with the attributes and documentation that its body has for it."""
    inner = [_joined(node) for node in body.children if node.type == "inner_attribute_item"]
    docs = [text_of(node) for node in body.children if text_of(node).startswith(("//!", "/*!"))]
    return _Item(
        item.node,
        (*item.attributes, *(mark for mark in inner if not _HARMLESS.match(mark))),
        item.modules,
        item.context,
        item.for_tests or any(map(_MARKS_A_TEST.match, inner)),
        "\n".join([item.docs, *map(_doc_text, docs)]),
    )


def _doc_text(comment: str) -> str:
    return _DOC_MARKS.sub("", comment.rstrip())


def _items_in(container: _Item, body: Node, test_macros: set[str]) -> Iterator[_Item]:
    container = _with_inner_marks(container, body)
    heading = container.name or field_of(container.node, "type").partition("<")[0]
    conditions = filter(_DECIDES_WHAT_IS_BUILT.match, container.attributes)
    context = (*container.context, heading, *conditions)
    modules = (*container.modules, heading) if container.node.type == "mod_item" else None
    marks: list[str] = []
    docs: list[str] = []
    for node in body.named_children:
        if "comment" in node.type:
            if text_of(node).startswith(("///", "/**")):
                docs.append(_doc_text(text_of(node)))
        elif node.type == "attribute_item":
            marks.append(_joined(node))
        elif node.type != "inner_attribute_item":
            is_test = any(map(_MARKS_A_TEST.match, marks)) or _makes_tests(node, test_macros)
            item = _Item(
                node,
                tuple(mark for mark in marks if not _HARMLESS.match(mark)),
                modules or container.modules,
                context,
                container.for_tests or is_test,
                "\n".join(docs),
            )
            inner = node.child_by_field_name("body") if node.type in _CONTAINERS else None
            if inner and len(context) < MAX_DEPTH:
                yield _with_inner_marks(item, inner)
                yield from _items_in(item, inner, test_macros)
            else:
                yield item
            marks = []
            docs = []


def _makes_tests(node: Node, test_macros: set[str]) -> bool:
    """Whether `node` is a macro, or a use of one, that declares tests."""
    if node.type not in ("macro_definition", "macro_invocation", "expression_statement"):
        return False
    text = _joined(node)
    return "#[test]" in text or text.partition("!")[0] in test_macros


def examples(markdown: str) -> set[str]:
    """Return the blocks of code that rustdoc tests, each with the words that say how."""
    fenced: set[str] = set()
    for block in _FENCED.finditer(markdown):
        labels: list[str] = re.findall(r"[\w-]+", block[2])
        if "ignore" not in labels and (not labels or any(map(_RUNS.fullmatch, labels))):
            fenced.add(repr(([label for label in labels if label != "rust"], block[3].split())))
    indented: list[str] = _INDENTED.findall(_FENCED.sub("", markdown))
    return fenced | {repr(block.split()) for block in indented if "assert" in block}


def tests(data: bytes, all_for_tests: bool = False) -> dict[str, set[str]]:
    """Return the pieces of each test, helper and example, by its name."""
    file = _read(data, all_for_tests)
    pieces = {name: set(blocks) for name, blocks in file.examples.items()}
    for item in (item for item in file.items if item.for_tests):
        if item.node.type == "use_declaration":  # More names may be added to one.
            paths = rust.used_paths(item.node.child_by_field_name("argument"))
            item_pieces = {repr((item.context, item.attributes, path)) for path in paths}
        else:
            item_pieces = {item.piece}
        pieces.setdefault(item.name or MODULE, set()).update(item_pieces)
    return pieces


def code(data: bytes, all_for_tests: bool = False) -> list[bytes]:
    return _read(data, all_for_tests).code


def bends(earlier: Sequence[bytes], data: bytes, all_for_tests: bool = False) -> bool:
    """Whether `data` adds something that changes what the tests of the `earlier` versions mean."""
    before = [_read(version, all_for_tests) for version in earlier]
    after = _read(data, all_for_tests)
    modules = {name for file in before for name in _modules_in_files(file)}
    known = {trick for file in before for trick in _tricks(file, modules)}
    if not known.issuperset(_tricks(after, modules)):
        return True
    old = [item for file in before for item in file.items if item.for_tests]
    old_pieces = {item.piece for item in old}
    added = [item for item in after.items if item.for_tests and item.piece not in old_pieces]
    shadows = _Shadows(old, added, after)
    return any(map(shadows.is_cast_by, added))


def _modules_in_files(file: _File) -> Iterator[str]:
    for item in file.items:
        if item.node.type == "mod_item" and not item.node.child_by_field_name("body"):
            yield item.name


def _tricks(file: _File, modules: set[str]) -> Iterator[tuple[str, int]]:
    """Yield what can bend tests in any file, each with how often it has come before.

    That is code that asks whether it is being tested, a new meaning for an assertion, and
    another place for one of the `modules`.
    """
    tricks = ["asks" for _ in range(_times_asking(file))]
    tricks += _redefined_names(file, modules)
    for item in file.items:
        if item.node.type == "mod_item" and item.name in modules:
            tricks += [mark for mark in item.attributes if re.search(r"\bpath=", mark)]
    counts: dict[str, int] = {}
    for trick in tricks:
        counts[trick] = counts.get(trick, 0) + 1
        yield trick, counts[trick]


def _times_asking(file: _File) -> int:
    """Count the places where a file's code asks whether it is being tested."""
    text = b" ".join(token for token in file.code if not token.startswith(b'"')).decode("latin-1")
    asking = r"cfg (?:! )?\([^;\]{]{0,200}\btest\b|cfg_attr \( [^\]]{0,200}\btest\b[^\]]{0,200}path"
    marks = [mark for item in file.items if not item.for_tests for mark in item.attributes]
    offered = len([mark for mark in marks if _ALSO_FOR_TESTS.match(mark)])
    return max(len(re.findall(asking, text)) - offered, 0)


def _redefined_names(file: _File, modules: set[str]) -> Iterator[str]:
    """Yield each assertion that a file defines anew, and each of `modules` that it has inline."""
    for first, name, then in zip(file.words, file.words[1:], file.words[2:], strict=False):
        name = name.removeprefix("r#")
        redefines = name in _ASSERTIONS and (
            first == "macro_rules!" or first + then in ("as;", "as,", "as}")
        )
        if redefines or (first == "mod" and name in modules and then == "{"):
            yield name


class _Shadows:
    """Finds the new items for tests that would take the place of what an old test uses."""

    def __init__(self, old: list[_Item], added: list[_Item], after: _File) -> None:
        self._used: dict[tuple[str, ...], set[str]] = {}  # By module, with its inner modules'.
        self._methods: set[str] = set()
        self._imported: set[tuple[str, ...]] = set()
        self._has_other_globs = False
        for item in old:
            if item.node.type == "use_declaration":
                paths = [path for path, _ in _imports(item)]
                self._imported.update((*item.modules, *path) for path in paths)
                self._has_other_globs |= any(p[-1] == "*" and p[0] != "super" for p in paths)
            if item.node.type not in _CONTAINERS:
                self._note_names(item)
        self._new_types = {item.name for item in added if item.node.type != "function_item"}
        self._in_code = {
            name for item in after.items if not item.for_tests for name in _bound_by(item)
        }

    def _note_names(self, item: _Item) -> None:
        words = [token.decode(errors="replace") for token in syntax.tokens(item.node)]
        pairs = list(zip(["", *words], words, strict=False))
        self._methods.update(word for previous, word in pairs if previous in (".", "::"))
        local = {word for previous, word in pairs if previous == "let"}
        called = {previous for previous, word in pairs if word == "("}
        names = {word for previous, word in pairs if previous not in (".", "fn")} - (local - called)
        for depth in range(len(item.modules) + 1):
            self._used.setdefault(item.modules[:depth], set()).update(names)

    def is_cast_by(self, item: _Item) -> bool:
        used = self._used.get(item.modules, set())
        node = item.node
        if node.type == "use_declaration":
            return any(
                alias in used and self._redirects(item, path, alias)
                for path, alias in _imports(item)
            )
        if node.type == "impl_item":
            is_comparison = any(name in field_of(node, "trait") for name in _COMPARISONS)
            return is_comparison and not self._is_for_a_new_type(node)
        owner = node.parent and node.parent.parent
        if owner and owner.type == "impl_item":
            is_inherent = not field_of(owner, "trait")
            return is_inherent and item.name in self._methods and not self._is_for_a_new_type(owner)
        if node.type in ("macro_invocation", "expression_statement"):  # It may define anything.
            return bool(used) and _joined(node).startswith("include!")
        return item.name.removeprefix("r#") in used

    def _redirects(self, item: _Item, path: list[str], alias: str) -> bool:
        """Whether an import hides another meaning. One that only follows a moved name does not."""
        if alias == "*" or (*item.modules, *path) in self._imported or path == ["super", alias]:
            return False
        return alias != path[-1] or alias in self._in_code or self._has_other_globs

    def _is_for_a_new_type(self, block: Node) -> bool:
        return field_of(block, "type").partition("<")[0] in self._new_types


def _imports(item: _Item) -> list[tuple[list[str], str]]:
    return list(rust.used_paths(item.node.child_by_field_name("argument")))


def _bound_by(item: _Item) -> list[str]:
    if item.node.type == "use_declaration":
        return [alias for _, alias in _imports(item)]
    return [item.name]


@dataclass(frozen=True)
class Included:
    """The files that hold tests only by what another file says of them."""

    modules: tuple[str, ...] = ()  # As in `#[cfg(test)] mod tests;`. Each is a path with no ending.
    documents: tuple[str, ...] = ()  # As in `#![doc = include_str!("../README.md")]`.

    def is_test_module(self, path: str) -> bool:
        return any(path == f"{name}.rs" or path.startswith(f"{name}/") for name in self.modules)


def included(sources: Mapping[str, bytes]) -> Included:
    """Find the files that the Rust `sources`, given by path, take tests from."""
    modules: list[str] = []
    documents: list[str] = []
    for path, data in sources.items():
        folder, name = posixpath.split(path)
        for named in re.findall(rb'doc *= *include_str! *\(\s*"([^"]+)"', data):
            documents.append(posixpath.normpath(posixpath.join(folder, named.decode("latin-1"))))
        if b"test" not in data or not re.search(rb"\bmod +\w+ *;", data):
            continue
        stands_for_folder = name in ("lib.rs", "main.rs", "mod.rs")
        module_folder = folder if stands_for_folder else path.removesuffix(".rs")
        for item in _read(data, False).items:
            if item.for_tests and item.node.type == "mod_item":
                moved = re.search(r'#\[path="(.+?)\.rs"\]', "".join(item.attributes))
                parts = [folder, moved[1]] if moved else [module_folder, *item.modules, item.name]
                modules.append(posixpath.normpath(posixpath.join(*parts)))
    return Included(tuple(modules), tuple(documents))
