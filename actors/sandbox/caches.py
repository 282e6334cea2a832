"""Where the data directory keeps what the runs on one repository share."""

import hashlib
import os
from pathlib import Path

from ..settings.run import RunSettings


def caches_of(settings: RunSettings, home: Path) -> Path:
    project = hashlib.sha256(os.fsencode(settings.repo)).hexdigest()[:16]
    return home / "caches" / project
