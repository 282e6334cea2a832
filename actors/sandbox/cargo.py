"""A home for Cargo with the user's crates and settings, and none of their secrets.

Cargo's own settings file may hold tokens, so a command is shown a copy without them.
"""

import os
import re
import threading
import tomllib
from pathlib import Path
from typing import Any, cast

import tomlkit

from ...storage.errors import Error
from ...storage.text import without_passwords

VARIABLE = "CARGO_HOME"
_LINKED = ("bin", "registry", "git")
_SECRET_KEYS = ("token", "secret-key", "credential-provider", "env")
_BARE_SIGN_IN = re.compile(r"^[^/\s@]*:[^/\s]*@")  # A proxy may be written with no scheme.
_writing = threading.Lock()


def settings(users_home: Path) -> dict[str, Any]:
    """Return the user's settings, without tokens, passwords in URLs and the table `env`."""
    for name in ("config", "config.toml"):  # Cargo prefers the older name.
        path = users_home / name
        if path.is_file():
            try:
                return _without_secrets(tomllib.loads(path.read_text("utf-8-sig", "replace")))
            except tomllib.TOMLDecodeError as error:  # Its message may quote a token.
                raise Error(f"{path} is malformed.") from error
    return {}


def make_home(users_home: Path, folder: Path) -> None:
    """Make `folder`, which commands can only read, stand in for `users_home`."""
    text = tomlkit.dumps(settings(users_home))  # pyright: ignore[reportUnknownMemberType]
    with _writing:
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / "draft"  # Another command may be reading, so each entry is swapped whole.
        draft.unlink(missing_ok=True)
        draft.write_text(text, "utf-8")
        os.replace(draft, folder / "config.toml")
        for name in _LINKED:
            if (users_home / name).exists():
                draft.symlink_to(users_home / name)
                os.replace(draft, folder / name)


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        table = cast(dict[str, Any], value)
        return {key: _without_secrets(table[key]) for key in table if key not in _SECRET_KEYS}
    if isinstance(value, str):
        return _BARE_SIGN_IN.sub("", without_passwords(value))
    return value
