"""Everything that decides. The names here are the public API for plugins; the rest is internal."""

from ..storage.errors import Error
from .kernel.envelope import Envelope
from .plugins.agent import Agent, Assignment, Result

__all__ = ["Agent", "Assignment", "Envelope", "Error", "Result"]
