"""What a plugin's turn is about, so that a crash in it can be traced to a task.

A subject is a task, a timer, or else the topic of the message that began the work. A plugin's
requests and calls carry its turn's subject as `about`, and their answers bring it back.
"""

from ..kernel.envelope import Envelope
from .records import ADDRESS

TASK = "task/"  # Before a task's id.
TIMER = "timer/"  # Before a timer's name. Together they are the timer's slot.
START = "rouse"  # The topic that starts a plugin.


def about_task(id: str) -> str:
    return TASK + id.strip().lower()[:100]


def subject_of(envelope: Envelope) -> str:
    """Return the subject of the recipient's turn. Another agent's request is that agent's work."""
    if envelope.about and (envelope.answers or envelope.sender == ADDRESS):
        return envelope.about
    return envelope.slot or envelope.topic
