"""Installing the dependencies that a submitted change adds, as a coder has them installed."""

from ...actors.kernel.effects import Job
from ...actors.runs.verifying.records import Submission
from ...actors.sandbox import dependencies
from ...actors.settings.run import RunSettings
from ...actors.tools import install
from ...storage.errors import Error
from ..home.runtime import Runtime

ASK_FOR_IT = "Pass --install to let tests.setup run on its files, with the package registries."


def provide_for(
    runtime: Runtime, settings: RunSettings, base: str, change: Submission, job: Job, *, may: bool
) -> str:
    """Run the set-up command for a change, if it `may`. Return a warning if that is left undone.

    Raise if the change would have no dependencies at all, so that it could only fail.
    """
    store = runtime.store
    home = runtime.home
    if not settings.tests.setup:
        return ""
    if may:
        for tree in (base, change.tree):
            install.once(store, runtime.workspaces, home, settings, tree, job)
        return ""
    is_installed = dependencies.of_tree(store, settings, change.tree, home).is_dir()
    if is_installed or not dependencies.changed(store, settings, base, change.tree):
        return ""
    problem = f"{change.name or 'The change'} alters the dependencies, and those are not installed."
    has_the_base = dependencies.of_tree(store, settings, base, home).is_dir()
    if has_the_base and not settings.dependency_dirs:
        raise Error(problem, ASK_FOR_IT)
    return f"{problem} It is tested with those in your folder. {ASK_FOR_IT}"
