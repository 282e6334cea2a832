"""The contracts in pyproject.toml order the folders. This holds single modules to an order too."""

from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def test_no_modules_import_each_other_in_a_cycle():
    """Imports in functions and under `TYPE_CHECKING` count."""
    packages = ("folkmoot.runtime", "folkmoot.actors", "folkmoot.storage")
    graph = grimp.build_graph(*packages, cache_dir=None)
    importers = {name: graph.find_modules_that_directly_import(name) for name in graph.modules}
    assert any(importers.values())
    try:
        TopologicalSorter(importers).prepare()
    except CycleError as error:
        pytest.fail(f"Each of these imports the next: {', '.join(error.args[1])}", pytrace=False)
