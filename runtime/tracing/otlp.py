"""Sending finished spans with the OpenTelemetry SDK, which reads the `OTEL_*` variables."""

import logging
import os
from collections.abc import Sequence
from importlib import metadata

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.trace import (
    NonRecordingSpan,
    SpanContext,
    SpanKind,
    StatusCode,
    TraceFlags,
    set_span_in_context,
)
from opentelemetry.util.re import parse_env_headers

from ...storage.errors import Error
from .spans import Span

PROTOCOL = "http/protobuf"
_NANOSECONDS = 1_000_000_000


class _GivenIds(IdGenerator):
    """Gives the SDK the ids of the span that it is about to start."""

    span = Span("")

    def generate_trace_id(self) -> int:
        return self.span.trace

    def generate_span_id(self) -> int:
        return self.span.id


class Exporter:
    """One thread sends. Any may close."""

    def __init__(self) -> None:
        _check_variables()
        logging.getLogger("opentelemetry.util.re").disabled = True  # It quotes a malformed header.
        version = metadata.version("folkmoot")
        ours = Resource.create({"service.name": "folkmoot", "service.version": version})
        self._ids = _GivenIds()
        self._provider = TracerProvider(
            resource=ours.merge(OTELResourceDetector().detect()),
            id_generator=self._ids,
            shutdown_on_exit=False,
        )
        self._exporter = OTLPSpanExporter()
        self._tracer = self._provider.get_tracer("folkmoot", version)

    def send(self, spans: Sequence[Span]) -> bool:
        """Return whether the collector took them. The SDK tries for as long as its timeout."""
        recorded = [each for span in spans if (each := self._record(span))]
        return not recorded or self._exporter.export(recorded) == SpanExportResult.SUCCESS

    def close(self) -> None:
        self._exporter.shutdown()

    def _record(self, span: Span) -> ReadableSpan | None:
        """Return the SDK's form of a span, or None if its trace is not sampled."""
        context = Context()
        if span.parent:
            # The root may be another process's, so the sampler is asked what it decides for that.
            sampling = self._provider.sampler.should_sample(context, span.trace, span.name)
            flags = TraceFlags.SAMPLED if sampling.decision.is_sampled() else TraceFlags.DEFAULT
            parent = SpanContext(span.trace, span.parent, False, TraceFlags(flags))
            context = set_span_in_context(NonRecordingSpan(parent), context)
        self._ids.span = span
        started = self._tracer.start_span(
            span.name,
            context,
            SpanKind.CLIENT if span.is_client else SpanKind.INTERNAL,
            span.attributes,
            start_time=int(span.began * _NANOSECONDS),
        )
        if span.error:
            started.set_attribute("error.type", span.error)
            started.set_status(StatusCode.ERROR, span.message or None)
        started.end(int(span.ended * _NANOSECONDS))
        return started if isinstance(started, ReadableSpan) else None


def header_values() -> list[str]:
    """Return what the exporter's headers hold, since that may be a key."""
    return [*parse_env_headers(_variable("HEADERS")[1], liberal=True).values()]


def _variable(setting: str) -> tuple[str, str]:
    """Return the name and the value of the variable that gives one of the exporter's settings."""
    name = f"OTEL_EXPORTER_OTLP_TRACES_{setting}"
    if not os.environ.get(name):
        name = f"OTEL_EXPORTER_OTLP_{setting}"
    return name, os.environ.get(name, "").strip()


def _check_variables() -> None:
    """Refuse what the SDK would accept, and then send nothing with."""
    name, protocol = _variable("PROTOCOL")
    if protocol not in ("", PROTOCOL):
        raise Error(
            f"Traces are sent as {PROTOCOL}, and {name} asks for another protocol.",
            f"Set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL={PROTOCOL}, with an HTTP port.",
        )
    name, endpoint = _variable("ENDPOINT")
    if endpoint and not endpoint.lower().startswith(("http://", "https://")):
        raise Error(f"{name} is not a URL.", "Write it as http://HOST:4318.")
