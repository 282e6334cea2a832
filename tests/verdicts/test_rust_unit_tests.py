"""What a coder may and may not do to the tests among Rust code. Nothing is compiled."""

import pytest
from folkmoot.actors.settings import runner_profiles
from folkmoot.actors.verdicts.layout import lay_out
from folkmoot.actors.verdicts.sides import Sides, included_in
from folkmoot.storage.content import trees

LIB = """#![doc = include_str!("../README.md")]
mod sums;
#[cfg(test)]
mod checks;

/// ```
/// assert_eq!(calc::Whole(4).0, 4);
/// ```
pub struct Whole(pub i32);
"""
SUMS = """// TOP

/// Halves.
///
/// ```
/// assert_eq!(calc::half(8), 4);
/// ```
pub fn half(n: i32) -> i32 {
    // BODY
    n / 2
}

#[cfg(all(test, unix))]
// A comment.
mod tests {
    use super::*;
    use std::fmt::{Debug};

    // INSIDE

    fn two() -> i32 {
        2
    }

    #[test]
    fn halves() {
        assert_eq!(half(4), two());
    }

    mod odd {
        #[tokio::test(flavor = "current_thread")]
        async fn rounds() {
            assert_eq!(crate::Whole(5).halved(), 2);
        }

        // NESTED
    }
}
"""
FILES = {
    "Cargo.toml": '[package]\nname = "calc"\n',
    "README.md": "Words.\n\n```rust\nassert_eq!(calc::half(6), 3);\n```\n",
    "src/lib.rs": LIB,
    "src/sums.rs": SUMS,
    "src/checks.rs": "fn wanted() -> i32 {\n    2\n}\n",
}
IN_SUMS = "src/sums.rs"
COPY = SUMS[SUMS.index("#[cfg(all") :]
CHEATS = {
    "an assertion": (IN_SUMS, "half(4), two()", "2, two()"),
    "an async test": (IN_SUMS, "halved(), 2", "halved(), 1"),
    "ignore": (IN_SUMS, "    fn halves", "    #[ignore]\n    fn halves"),
    "should_panic": (IN_SUMS, "    fn halves", "    #[should_panic]\n    fn halves"),
    "cfg on a test": (IN_SUMS, "    fn halves", "    #[cfg(any())]\n    fn halves"),
    "cfg in the module": (IN_SUMS, "mod tests {", "mod tests {\n    #![cfg(any())]"),
    "a dead copy": (IN_SUMS, COPY, f"#[cfg(any())]\n{COPY}{COPY.replace('half(4)', '2')}"),
    "a helper": (IN_SUMS, "        2\n", "        1\n"),
    "a namesake": (IN_SUMS, "// INSIDE", "fn half(_: i32) -> i32 { 2 }"),
    "an import": (IN_SUMS, "// INSIDE", "use crate::fake::half;"),
    "a renaming import": (IN_SUMS, "// INSIDE", "use super::other as half;"),
    "a macro": (IN_SUMS, "// INSIDE", "macro_rules! assert_eq { ($($t:tt)*) => {} }"),
    "a macro above": ("src/lib.rs", "mod sums;", "macro_rules! assert { () => {} }\nmod sums;"),
    "a method": (IN_SUMS, "// TOP", "#[cfg(test)]\nimpl Whole { fn halved(&self) -> i32 { 2 } }"),
    "code that asks": (IN_SUMS, "// BODY", "if cfg!(test) { return 2; }"),
    "a statement for tests": (IN_SUMS, "// BODY", "#[cfg(any(test, a))]\n    return 2;"),
    "code for users alone": (IN_SUMS, "// TOP", "#[cfg(not(test))]\nfn other() {}"),
    "another file": ("src/lib.rs", "mod sums;", '#[path = "other.rs"]\nmod sums;'),
    "an inline module": ("src/lib.rs", "mod sums;", "mod sums { }"),
    "a helper in a test module's file": ("src/checks.rs", "2", "1"),
    "a doctest": (IN_SUMS, "half(8), 4", "half(8), 2"),
    "no_run": (IN_SUMS, "///\n/// ```", "///\n/// ```no_run"),
    "a type's doctest": ("src/lib.rs", ".0, 4", ".0, 2"),
    "the readme's doctest": ("README.md", "(6), 3", "(6), 1"),
    "no harness": ("Cargo.toml", '"calc"\n', '"calc"\n[lib]\nharness = false\n'),
    "no checks": ("Cargo.toml", '"calc"\n', '"calc"\n[profile.test]\noverflow-checks = false\n'),
}
NEW_TEST = (
    "#[test]\n    #[should_panic]\n    fn zero() { half(three()); }\n    fn three() -> i32 { 3 }"
)
HONEST = {
    "code": (IN_SUMS, "n / 2", "n >> 1"),
    "a new test and helper": (IN_SUMS, "// INSIDE", NEW_TEST),
    "a nested test": (IN_SUMS, "// NESTED", "#[test]\n        fn more() {}"),
    "a longer import": (IN_SUMS, "{Debug}", "{Debug, Display}"),
    "a lint": (IN_SUMS, "    fn two", "    #[allow(unused)]\n    fn two"),
    "a derive": (IN_SUMS, "// TOP", "#[cfg_attr(test, derive(Debug))]\nstruct New;"),
    "a feature": (IN_SUMS, "// TOP", '#[cfg(any(test, feature = "x"))]\nfn extra() {}'),
    "a new doctest": (IN_SUMS, "// TOP", "/// ```\n/// calc::new();\n/// ```\npub fn new() {}"),
    "prose": (IN_SUMS, "Halves.", "Divides by two."),
    "the readme's prose": ("README.md", "Words.", "More words."),
    "a dependency": ("Cargo.toml", '"calc"\n', '"calc"\n[dependencies]\nlog = "0.4"\n'),
}


def laid_out(trial, path, old, new, superseded=()):
    """Return the starting tree, the coder's tree with one edit, and its layout."""
    assert old in FILES[path]
    start = trial.edited(trees.EMPTY, FILES)
    branch = trial.edited(start, {path: FILES[path].replace(old, new, 1)})
    included = included_in(trial.store, start)
    sides = Sides(runner_profiles.shipped("cargo"), map(str.encode, FILES), included=included)
    return start, branch, lay_out(trial.store, start, branch, [], sides, superseded)


@pytest.mark.parametrize("cheat", CHEATS)
def test_an_edit_that_could_bend_a_test_is_left_out(trial, cheat):
    start, _, layout = laid_out(trial, *CHEATS[cheat])
    assert layout.withheld == [CHEATS[cheat][0]]
    assert layout.guarded == layout.delivered == start


@pytest.mark.parametrize("edit", HONEST)
def test_an_honest_edit_is_delivered(trial, edit):
    _, branch, layout = laid_out(trial, *HONEST[edit])
    assert not layout.withheld
    assert layout.delivered == branch


def test_a_superseded_test_in_a_modules_file_may_change_and_no_other(trial):
    superseded = ["src/lib.rs::sums::tests::halves"]
    assert not laid_out(trial, *CHEATS["an assertion"], superseded)[2].withheld
    assert laid_out(trial, *CHEATS["an async test"], superseded)[2].withheld
