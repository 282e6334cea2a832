"""The effect that reads a run's folder again, for a new version."""

import os
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from ...actors.kernel.effects import Effect, Job
from ...actors.runs.spec.carrying import carry_work
from ...actors.runs.spec.folder import FolderFacts, FolderRead, ReadFolder
from ...actors.settings.run import RunSettings, settings_of
from ...actors.user_files.apply import APPLIED
from ...storage.errors import Error
from ...storage.text import headline
from ..home.runtime import Runtime
from .folders import fresh_clone
from .preparing import Start, read_repository


def effect(runtime: Runtime) -> Effect[ReadFolder]:
    store = runtime.store

    def read_folder(request: ReadFolder, job: Job) -> FolderRead:
        job.progress = "reading your folder"
        settings = settings_of(store, job.owner.run)
        warnings: list[str] = []
        with ExitStack() as stack:
            try:
                if settings.origin:
                    stack.enter_context(fresh_clone(runtime.home, settings.origin))
            except Error as error:  # A URL's password is not stored, so waiting may never help.
                warnings.append(f"The run goes on from the commit that it has. {error.message}")
                start = Start(settings, request.work.start, [])
            else:
                start = _read(runtime, settings)
        if start.skipped:
            skipped = headline(", ".join(file.path for file in start.skipped), 1000)
            warnings.append(f"These files are left out of the snapshot: {skipped}")
        with store.read() as txn:
            applied = {each.tree for each in APPLIED.get(txn, job.owner.run) or ()}
        return FolderRead(
            tree=start.tree,
            facts=FolderFacts.of(start.settings),
            carried=carry_work(store, request.work, start.tree, applied),
            warnings=warnings,
        )

    return Effect(ReadFolder, read_folder, lambda _: ("scan", 2))


def _read(runtime: Runtime, settings: RunSettings) -> Start:
    folder = Path(os.path.realpath(settings.repo))
    if not folder.is_dir():
        raise Error(
            f"A new version starts from {settings.repo}, and that folder is gone.",
            "Put it back or, if you have moved it, put a link to it in its old place.",
        )
    return read_repository(runtime, replace(settings, repo=str(folder)))
