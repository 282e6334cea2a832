"""Comparing two answers to an example by what they mean."""

import pytest
from folkmoot.actors.runs.spec.meanings import MAX_ANSWER, compare
from hypothesis import given
from hypothesis import strategies as st

SAME = r"""
true | True
null | None
nil | None
1.0 | 1
1_000 | 1e3
0xff | 255
- 2 | -2
3u8 | 3
10n | 10
3L | 3
NaN | nan
'a' | "a"
"it's" | 'it\'s'
"\u00e9" | 'é'
r#"a\b"# | "a\\b"
abab | 'abab'
/a/b?c=1 | "/a/b?c=1"
`"abab"` | 'abab'
"a".to_string() | String::from("a")
'' | the empty string
[] | An empty list.
{'a': 1, 'b': [True]} | { b: [true], a: 1.0, }
map[string]int{"a": 1} | map[a:1]
[]int{1, 2} | [1 2]
[][]int{{1, 2}} | [[1, 2]]
vec![1, 2] | [1, 2]
List.of(1, 2) | [1, 2]
{1, 2} | new Set([2, 1])
Optional.empty() | None
Ok(3) | 3
Ok(Some(vec![])) | []
3, nil | 3
("a", 2, nil) | ('a', 2)
Point { x: 1, y: 2 } | geo.Point{y: 2, x: 1}
Point(x=1) | {x: 1}
Color::Red | Red
datetime.date(2020, 1, 2) | date(2020, 1, 2)
It returns 4. | 4
The result is `[1, 2]`, because both match. | [1,2]
4 (twice two) | => 4
1. double(2) == 4 | 4
4  # doubled | **4**
raises ValueError | throws ValueError
raises ValueError | ValueError: must be one or two
Raises TypeError('no'). | raise builtins.TypeError
raises click.exceptions.UsageError | It should raise a `UsageError`
throws new RangeError("too big") | RangeError
throws | throws TypeError
an error | raises ValueError
panics | panic!("empty")
panics | raises ValueError
Err(ParseError::Empty) | Err(Empty)
Err(ParseError::Empty) | ParseError
0, errors.New("empty") | returns an error
(nil, pflag.ErrHelp) | ErrHelp
"", err | error
prints the usage | prints the usage
"""
DIFFERENT = r"""
4 | 22
-1 | 1
0.1 | 0.2
10000001 | 10000002
true | false
True | 1
null | undefined
None | 0
None | []
'a' | 'A'
'a ' | 'a'
'4' | 5
'raises ValueError' | 4
[1, 2] | [2, 1]
[1] | [1, 1]
[1] | ['1']
{1, 2} | {1, 3}
{a: 1} | {a: 2}
{a: 1} | {a: 1, b: 2}
Some(3) | None
Ok(3) | Err(Empty)
3, nil | 0, err
Point { x: 1 } | Point { x: 2 }
Color.RED | Color.BLUE
'abab' | raises TypeError
None | raises KeyError
date(2020, 1, 2) | raises ValueError
raises ValueError | raises TypeError
Err(ParseError::Empty) | Err(ParseError::TooLong)
panics | Err("empty")
panics | returns an error
It returns 4. | It returns 5.
"""
UNCLEAR = r"""
4 | '4'
0.3 | 0.30000000000000004
(1, 2) | [1, 2]
{1: 'a'} | {'1': 'a'}
b'a' | 'a'
Some(None) | None
(3, None) | 3
2 + 2 | 4
[1 + 2] | [1, 2]
[1, 2, ...] | [1, 2, 3]
1,000 | 1
1.2.3 | 1.2
007 | 7
4 or 5 | 4
4 (or 5) | 4
3 items | 3
example.com | other.com
MAX_SIZE | 10
timedelta(days=1) | timedelta(hours=24)
Decimal('1.5') | 1.5
does not raise | raises ValueError
raises nothing | raises ValueError
throws no error | throws
raises ValueError or TypeError | raises TypeError
Err("empty") | Err("too long")
NotFound | raises LookupError
prints the usage | shows the help
unspecified | unspecified
It depends. | It depends.
? | ?
"""
CASES = [
    (*line.split(" | "), expected)
    for expected, lines in {"same": SAME, "different": DIFFERENT, "unclear": UNCLEAR}.items()
    for line in lines.strip().splitlines()
]


@pytest.mark.parametrize(("one", "other", "expected"), CASES)
def test_answers_are_compared_by_meaning(one, other, expected):
    assert compare(one, other, "double(2)") == expected
    assert compare(other, one, "double(2)") == expected


def test_an_answer_that_was_cut_or_is_nested_too_deep_is_not_compared():
    assert compare("1" * MAX_ANSWER, "1" * MAX_ANSWER) == "unclear"
    assert compare("[" * 400 + "]" * 400, "[]") == "unclear"


PIECES = [*"()[]{},:'\"`\\ -.&", "1", "e9", "a", "Ok", "Err", "nil", "map", "raises ", "[]int"]
answers = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@given(answers, answers)
def test_any_two_texts_compare_the_same_either_way_round(one, other):
    assert compare(one, other) == compare(other, one)
    assert compare(one, one) != "different"
