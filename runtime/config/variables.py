"""Reading the settings that flags and environment variables give."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import inspect

from ...actors.models import catalog
from ...actors.sandbox import python
from ...storage.errors import Error
from . import toml
from .settings import Overrides, Settings
from .settings_layer import checked_layer
from .toml import Values

PREFIX = "FOLKMOOT_"
OTHER_VARIABLES = ("HOME", "URL", "TOKEN", "TASK", "SLOT", "EVENT", "PASSWORD")  # Not settings.


class _Variable(NamedTuple):
    """The setting that an environment variable gives."""

    section: str  # Empty for a setting that belongs to none.
    key: str
    kind: inspect.Type


def _variables() -> dict[str, _Variable]:
    """Return every setting, by the name of its environment variable."""
    variables: dict[str, _Variable] = {}
    for name, field in toml.fields_of(Settings).items():
        if section := toml.section(field):
            for key, kind in toml.fields_of(section).items():
                variables[f"{PREFIX}{name}_{key}".upper()] = _Variable(name, key, kind)
        else:
            variables[f"{PREFIX}{name}".upper()] = _Variable("", name, field)
    return variables


def read_overrides(flags: Values, environment: Mapping[str, str]) -> Overrides:
    """Check the flags and read the variables, in the process of whoever gives the command."""
    here = Path.cwd()
    variables = _read_variables(environment, here)
    urls = {name: environment.get(f"{name.upper()}_BASE_URL") for name in catalog.HOSTED}
    return Overrides(
        flags=checked_layer(flags, "A flag", here),
        variables=variables,
        endpoints={name: url for name, url in urls.items() if url},
        default_model=catalog.default_model(environment),
        environment=python.activated(environment),
    )


def _read_variables(environment: Mapping[str, str], folder: Path) -> Values:
    variables = _variables()
    values: Values = {}
    for name, variable in variables.items():
        if text := environment.get(name, "").strip():
            layer: Values = {variable.key: _from_text(text, variable.kind, name)}
            if variable.section:
                layer = {variable.section: layer}
            values = toml.overlaid(values, checked_layer(layer, name, folder))
    known = [*OTHER_VARIABLES, *(name.removeprefix(PREFIX) for name in variables)]
    for name in environment:
        suffix = name.removeprefix(PREFIX)
        if not name.startswith(PREFIX) or suffix in known:
            continue
        # Other programs set such names too, so only a near miss is taken for a mistake.
        if near := difflib.get_close_matches(suffix.upper(), known, n=1, cutoff=0.8):
            raise Error(f"{name} is not a setting.", f"Did you mean {PREFIX}{near[0]}?")
    return values


def _from_text(text: str, kind: inspect.Type, variable: str) -> object:
    """Parse a variable that holds a list or a table. Any other is converted later."""
    if isinstance(kind, inspect.VarTupleType | inspect.DictType):
        if variable.endswith("HOSTS") and '"' not in text:
            return text.replace(",", " ").split()
        try:
            return msgspec.json.decode(text) if text[0] in "[{" else [text]
        except msgspec.DecodeError as error:
            raise Error(f"{variable} is not valid JSON: {error}.") from error
    return text
