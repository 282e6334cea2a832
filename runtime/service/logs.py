"""The service's log: one JSON object a line, on standard error."""

import json
import logging
from datetime import UTC, datetime

from ...actors.kernel.records import EVENT, Audit
from ..config.secret_values import Secrets

log = logging.getLogger("folkmoot")
ROUTINE = ("model.called", "tool.called")
TROUBLES = ("refused", "restarted", "throttled", "dead")


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(getattr(record, "facts", {}) | line)


def to_standard_error() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)


def log_audits(secrets: Secrets, audits: list[Audit]) -> None:
    """Log what went wrong in a commit, and its events but for the routine ones."""
    news = [audit for audit in audits if _is_news(audit)]
    if not news:
        return
    events = secrets.hidden_in_news([audit.event() for audit in news])
    for audit, event in zip(news, events, strict=True):
        facts = {"id": event.id, "run": event.run, "actor": event.actor, "text": event.text}
        level = logging.WARNING if audit.outcome in TROUBLES else logging.INFO
        log.log(level, event.type, extra={"facts": facts | {"data": event.data}})


def _is_news(audit: Audit) -> bool:
    return audit.outcome in TROUBLES or (audit.outcome == EVENT and audit.topic not in ROUTINE)
