import random
from itertools import pairwise

import pytest
from folkmoot.runtime.web.layers import WIDTH, lay_out


@pytest.mark.parametrize("seed", range(30))
def test_any_graph_has_just_its_own_edges_and_no_box_on_another(seed):
    dice, names = random.Random(seed), [f"n{n}" for n in range(12)]
    edges = sorted({tuple(dice.sample(names, 2)) for _ in range(seed)})
    layout = lay_out(names, edges)
    assert sorted(layout.lines) == edges and sorted(layout.boxes) == sorted(names)
    places = sorted((y, x) for x, y in layout.boxes.values())
    assert all(a[0] != b[0] or b[1] - a[1] >= WIDTH for a, b in pairwise(places))
