"""Git's clean filters, such as LFS and git-crypt, which make a file's blob from its content.

A filter from your own git configuration is yours. One from a repository's needs your trust.
"""

import hashlib
import shlex
from pathlib import Path

import msgspec

from ..db.database import Table
from ..db.store import Store
from ..files import git

TRUSTED = Table("trusted-git-filters", str)  # By digest, who approved them.
_COMMANDS = r"^(filter\..*\.(clean|process)|lfs\.extension\..*\.clean)$"
_LFS = ("git-lfs clean -- %f", "git-lfs filter-process")  # As `git lfs install` writes them.
_GIT_VARS = "GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_OBJECT_DIRECTORY"


class Filters:
    """The clean filters that are configured for one repository."""

    def __init__(self, top: Path) -> None:
        self._top = top
        in_force = {setting.key: setting for setting in git.settings(top, _COMMANDS)}
        self._settings = [setting for setting in in_force.values() if setting.value]

    def names(self) -> set[str]:
        keys = (setting.key for setting in self._settings if setting.key.startswith("filter."))
        return {key.removeprefix("filter.").rpartition(".")[0] for key in keys}

    def guarded(self) -> dict[str, str]:
        """The commands that need a person's trust, by key."""
        return {
            setting.key: setting.value
            for setting in self._settings
            if setting.scope not in ("system", "global", "command") and setting.value not in _LFS
        }

    def digest(self) -> str:
        content = msgspec.json.encode([bytes(self._top), ascii(sorted(self.guarded().items()))])
        return hashlib.sha256(content).hexdigest()

    def trusted(self, store: Store) -> bool:
        with store.read() as txn:
            return not self.guarded() or TRUSTED.get(txn, self.digest()) is not None

    def for_staging(self, *, trusted: bool) -> dict[str, str]:
        """Settings for adding files that lie in another folder than the repository's own.

        A filter that fails must fail the whole, or git would add the file as it is.
        """
        settings = {f"filter.{name}.required": "true" for name in self.names()}
        for setting in self._settings:
            if not trusted:
                settings[setting.key] = "false"
            elif setting.key.startswith("filter.") and not setting.value.startswith("git-lfs "):
                # It must find the person's scripts and keys, and not an agent's files of the same
                # names. LFS stays among the files, since it cuts one to the size that it finds.
                top = shlex.quote(str(self._top))
                if setting.key.endswith(".clean"):
                    top = top.replace("%", "%%")
                settings[setting.key] = f"cd {top} || exit; unset {_GIT_VARS}; {setting.value}"
        return settings
