"""OpenTelemetry spans that cross processes, and this process's latest calls to the replicas.

Without `monitor.traces_url` nothing is imported for the spans, and nothing is sent.
"""

import functools
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple


class Trace(NamedTuple):
    """What a call carries, so that the callee's span joins the caller's."""

    url: str
    run: str
    parent: str = ""  # a W3C `traceparent`


current_trace: ContextVar[Trace | None] = ContextVar("current_trace", default=None)


@contextmanager
def span(
    service: str, trace: Trace | None, links: Sequence[Trace | None] = (), **attributes: int | str
) -> Iterator[Trace | None]:
    """Yields what the calls made inside it should carry, which is also the `current_trace` there."""
    if trace is None:
        yield None
        return
    from opentelemetry.trace import Link, get_current_span
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    headers, carrier = TraceContextTextMapPropagator(), dict[str, str]()
    parent, *others = (headers.extract({"traceparent": one.parent}) for one in (trace, *links) if one)
    linked = [Link(get_current_span(other).get_span_context()) for other in others]
    with _tracer(trace.url, service).start_as_current_span(
        service, parent, attributes={"run": trace.run, **attributes}, links=linked
    ):
        headers.inject(carrier)
        token = current_trace.set(trace._replace(parent=carrier["traceparent"]))
        try:
            yield current_trace.get()
        finally:
            current_trace.reset(token)


@functools.cache
def _tracer(url: str, service: str) -> Any:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=Resource.create({"service.name": f"detente-{service}"}))
    exporter = OTLPSpanExporter(f"{url.rstrip('/').removesuffix('/v1/traces')}/v1/traces")
    provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=500))  # actors end without warning
    return provider.get_tracer("detente")


class Call(NamedTuple):
    seconds: float
    was_lost: bool  # its replica died


CALLS: deque[Call] = deque(maxlen=1 << 14)


def take_calls() -> list[Call]:
    return [CALLS.popleft() for _ in range(len(CALLS))]
