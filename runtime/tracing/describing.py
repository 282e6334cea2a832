"""What a span says of an effect, or of a step within one.

Attributes are listed here one by one, and hold names and numbers alone. Any text goes through
`Content`, which exists only if the owner has asked for it.
"""

from collections import Counter
from dataclasses import dataclass
from pathlib import PurePath

from ...actors.agents.external.effect import InvokeProgram
from ...actors.agents.model_call import CallModel, ModelCalled
from ...actors.agents.tool_call import CallTool, ToolCalled
from ...actors.board import messages as board
from ...actors.evidence.appraisal import Appraised, RateTests
from ...actors.kernel.envelope import snake_case
from ...actors.kernel.records import Registration
from ...actors.models.base import Reply, Usage
from ...actors.models.calling import Completion
from ...actors.runs.outcome.merging import Merged
from ...actors.sandbox.process import Outcome
from ...actors.verdicts import effects as checks
from ...actors.verdicts.runners.cases import has_failures
from ...actors.verdicts.runners.report import Report
from ...actors.verdicts.runners.runner import RunTests, Verify
from ...storage.content import contexts
from ...storage.content.contexts import ChatMessage
from ...storage.db.store import Store
from ...storage.errors import explain
from ...storage.text import clean, headline
from . import spans
from .content import Content
from .spans import OUTCOME, Attributes, Span

VERDICT = "folkmoot.verdict"
# Any other effect is named after its request's class.
_NAMES: dict[type, str] = {
    checks.RunBaseline: "baseline",
    checks.CheckTests: "check blind tests",
    checks.CheckBranch: "judge",
    RateTests: "appraise",
    board.Launch: "prepare task",
    board.Check: "check work",
    CallModel: "chat",
    RunTests: "test run",
    Verify: "test command",
}


@dataclass
class Describer:
    """Describes the work of one actor. Each `result` is what the work returned, or raised."""

    store: Store
    owner: Registration
    content: Content | None

    def effect(self, request: object, result: object) -> Span:
        if isinstance(request, InvokeProgram):
            return self._with_error(self._invocation(request, result), result)
        span = Span(_name_of(request))
        self._add_findings(span, result)
        return self._with_error(span, result)

    def step(self, request: object, result: object) -> Span | None:
        """Return None for a step that has no span, such as the command within a tool call."""
        if isinstance(request, Completion):
            span = self._chat(request, result)
        elif isinstance(request, CallTool):
            span = self._tool(request, result)
        elif isinstance(request, RunTests | Verify):
            span = self._test_run(request, result)
        else:
            return None
        return self._with_error(span, result)

    def _with_error(self, span: Span, result: object) -> Span:
        if isinstance(result, BaseException):
            self._fail(span, type(result).__name__, explain(result))
        return span

    def _fail(self, span: Span, error: str, message: str = "") -> None:
        span.error = error
        if self.content:
            span.message = self.content.text(message)

    def _agent(self) -> Attributes:
        address = self.owner.address
        return Attributes(spans.of_agent(spans.agent_name(address), address))

    def _chat(self, completion: Completion, reply: object) -> Span:
        provider, _, model = completion.model.partition(":")
        if provider in ("replay", "local"):  # Its name may be a path on this machine.
            model = PurePath(model).name
        attributes = self._agent()
        attributes["gen_ai.operation.name"] = "chat"
        attributes["gen_ai.provider.name"] = provider
        attributes["gen_ai.request.model"] = model or provider
        span = Span(f"chat {model or provider}", attributes, is_client=True)
        if self.content:
            request = completion.request
            attributes["gen_ai.system_instructions"] = self.content.instructions(request.system)
            attributes["gen_ai.input.messages"] = self.content.messages(request.messages)
        if not isinstance(reply, Reply):
            return span
        finish_reason = _finish_reason(reply)
        attributes["gen_ai.response.finish_reasons"] = [finish_reason]
        attributes |= _usage(reply.usage)
        if reply.model:
            attributes["gen_ai.response.model"] = headline(clean(reply.model))
        if reply.refusal:
            self._fail(span, "refusal", reply.refusal)
        if self.content:
            message = ChatMessage("assistant", reply.text, reply.calls)
            attributes["gen_ai.output.messages"] = self.content.messages([message], finish_reason)
        return span

    def _tool(self, request: CallTool, result: object) -> Span:
        call = contexts.unanswered(self.store, request.context)[0]
        attributes = self._agent() | spans.of_tool(call.name)
        attributes["gen_ai.tool.call.id"] = call.id
        span = Span(f"execute_tool {call.name}", attributes)
        if self.content:
            attributes["gen_ai.tool.call.arguments"] = self.content.text(call.arguments)
        if not isinstance(result, ToolCalled):
            return span
        if result.need:
            span.error = "needs_permission"
        elif result.trip:
            span.error = "guardrail"
        elif not result.ok:
            span.error = "tool_error"
        if self.content and not result.trip:  # What a guardrail holds back, nobody has seen.
            output = contexts.last(self.store, result.context).text
            attributes["gen_ai.tool.call.result"] = self.content.text(output)
        return span

    def _invocation(self, request: InvokeProgram, result: object) -> Span:
        name = self.owner.card.program.name
        attributes = Attributes(spans.of_agent(name, self.owner.address))
        attributes["gen_ai.operation.name"] = "invoke_agent"
        attributes["gen_ai.provider.name"] = name
        span = Span(f"invoke_agent {name}", attributes, is_client=True)
        if self.content:
            history = contexts.window(self.store, request.context)
            attributes["gen_ai.input.messages"] = self.content.messages(history)
        if not isinstance(result, ModelCalled):
            return span
        if result.usage.tokens:  # Not every agent reports them.
            attributes |= _usage(result.usage)
        if result.interrupted:
            attributes[OUTCOME] = "interrupted"
        if result.trouble:
            self._fail(span, "agent_error", result.trouble[0])
        if self.content:
            said = contexts.since(self.store, result.context, request.context)
            attributes["gen_ai.output.messages"] = self.content.messages(said, "stop")
        return span

    def _test_run(self, request: RunTests | Verify, result: object) -> Span:
        """A test that fails is no error here: on the starting code or with a fault, it should."""
        span = Span(_name_of(request))
        if not isinstance(result, Report | Outcome):
            return span
        attributes = span.attributes
        status = result.status if isinstance(result, Report) else result.exit_code
        attributes["process.exit.code"] = status
        has_failed = status != 0
        if isinstance(result, Report) and result.cases is None:
            self._fail(span, "no_report", result.why_no_cases)
            has_failed = True
        elif isinstance(result, Report) and result.cases:
            outcomes = Counter(case.outcome for case in result.cases.values())
            failed = outcomes.total() - outcomes["passed"] - outcomes["skipped"]
            attributes |= _tests(outcomes["passed"], failed)
            attributes["folkmoot.tests.skipped"] = outcomes["skipped"]
            has_failed = has_failed or has_failures(result.cases)
        attributes[VERDICT] = "fail" if has_failed else "pass"
        if result.timed_out:
            span.error = "timeout"
        if self.content:
            attributes["folkmoot.tests.output"] = self.content.text(result.output)
        return span

    def _add_findings(self, span: Span, result: object) -> None:
        attributes = span.attributes
        match result:
            case checks.BaselineRan():
                attributes["folkmoot.tests.passed"] = result.passed
            case checks.SuiteReady():
                attributes["folkmoot.tests.written"] = result.tests
            case checks.Rejected():
                self._fail(span, "rejected", result.problems)
            case checks.BranchTested():
                attributes |= _tests(result.passed, result.failed)
                if not result.ok:
                    attributes[VERDICT] = "fail"
                    self._fail(span, "tests_failed", result.summary())
                elif result.in_doubt or result.unchecked:
                    attributes[VERDICT] = "unverified"
                else:
                    attributes[VERDICT] = "pass"
            case Appraised():
                attributes["folkmoot.faults.caught"] = result.caught
                attributes["folkmoot.faults.missed"] = result.missed
            case Merged():
                self._add_findings(span, result.tested)
            case board.Checked() if result.problems:
                self._fail(span, "rejected", "\n".join(result.problems))
            case board.MergeResult() if result.problem:
                self._fail(span, "rejected", result.problem)
            case _:
                pass


def _name_of(request: object) -> str:
    kind = type(request)
    return _NAMES.get(kind) or snake_case(kind.__name__).replace("_", " ")


def _finish_reason(reply: Reply) -> str:
    if reply.refusal:
        return "content_filter"
    if reply.cut:
        return "length"
    return "tool_call" if reply.calls else "stop"


def _usage(usage: Usage) -> Attributes:
    """The conventions count cached tokens among the input, and `Usage` does not."""
    attributes: Attributes = {
        "gen_ai.usage.input_tokens": usage.input + usage.cached,
        "gen_ai.usage.output_tokens": usage.output,
    }
    if usage.cached:
        attributes["gen_ai.usage.cache_read.input_tokens"] = usage.cached
    if usage.cache_written:
        attributes["gen_ai.usage.cache_write.input_tokens"] = usage.cache_written
    if usage.cost:
        attributes["folkmoot.cost_dollars"] = usage.cost
    return attributes


def _tests(passed: int, failed: int) -> Attributes:
    return {"folkmoot.tests.passed": passed, "folkmoot.tests.failed": failed}
