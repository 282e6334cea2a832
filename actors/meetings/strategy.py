"""The part of a run's settings that a meeting can change."""

from typing import Annotated, Any

import msgspec
from msgspec.structs import asdict, replace

from ..settings.run import Dollars, Positive, Power, RunSettings

LIMITS = ("tokens", "dollars")


class Strategy(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What is left out stays as it is."""

    tokens: Positive | None = None
    dollars: Dollars | None = None
    technical: bool | None = None
    cognitive: bool | None = None
    tries: Annotated[int, msgspec.Meta(ge=1, le=10)] | None = None
    powers: tuple[Power, ...] | None = None

    @classmethod
    def of(cls, settings: RunSettings) -> "Strategy":
        values = asdict(settings.limits) | asdict(settings.suspension)
        return cls(**{name: values[name] for name in cls.__struct_fields__})

    @property
    def changes(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def where_same(self, one: "Strategy", other: "Strategy") -> "Strategy":
        """Return those of these changes whose settings are the same in `one` and `other`."""
        same = (name for name in self.changes if getattr(one, name) == getattr(other, name))
        return Strategy(**{name: getattr(self, name) for name in same})

    def apply_to(self, settings: RunSettings) -> RunSettings:
        limits = {name: value for name, value in self.changes.items() if name in LIMITS}
        policy = {name: value for name, value in self.changes.items() if name not in LIMITS}
        return replace(
            settings,
            limits=replace(settings.limits, **limits),
            suspension=replace(settings.suspension, **policy),
        )
