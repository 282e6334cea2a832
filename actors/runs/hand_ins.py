"""What the coder and the tester give with their work, so that it costs no model call of its own.

That is their answers to the spec's examples, the coder's explanations, and the tester's questions
with the coder's answers. All are optional: work never goes back for lack of one.
"""

from msgspec.structs import replace

from ..agents.control_tools.reports import Submit, SubmitTests
from ..agents.messages import Assign
from ..agents.prompts import prompt
from .branches.records import Branch
from .records import Run


def ask_of_coder(run: Run, branch: Branch, assignment: Assign) -> Assign:
    """Return `assignment` with what else its hand-in is to give, and note the questions in it."""
    if Submit.NAME not in assignment.ends:
        return assignment
    if not branch.coder.last_result:  # After feedback from the tests, it is no longer blind.
        assignment = _with_examples(run, "coder", assignment)
    if run.settings.meetings.explain:
        assignment = _asking(assignment, "give-modules")
    answered = {each.question for each in run.questions.exchanges if each.to == branch.id}
    questions = [question for question in run.questions.for_coder if question not in answered]
    branch.coder.questions = questions
    if questions:
        assignment = _asking(assignment, "give-answers", questions=_numbered(questions))
    return assignment


def ask_of_tester(run: Run, assignment: Assign) -> Assign:
    """Return `assignment` with what else its hand-in is to give."""
    if SubmitTests.NAME not in assignment.ends:
        return assignment
    assignment = _with_examples(run, "tester", assignment)
    if run.settings.meetings.questions and not run.tester.checked_tree:
        assignment = _asking(assignment, "give-questions")
    return assignment


def _with_examples(run: Run, role: str, assignment: Assign) -> Assign:
    examples = run.examples_for(role)
    if not examples:
        return assignment
    return _asking(assignment, "give-expected", examples=_numbered(examples))


def _asking(assignment: Assign, name: str, **values: str) -> Assign:
    """Add the prompt `name` to the postscript. A plugin finds `values` among its inputs."""
    postscript = f"{assignment.postscript}\n\n{prompt(name, values)}".strip()
    return replace(assignment, postscript=postscript, values=assignment.values | values)


def _numbered(lines: list[str]) -> str:
    return "\n".join(f"{number}. {line}" for number, line in enumerate(lines, 1))
