"""Shows by counting, with no sort, that a window's order statistics lie beyond given levels.

If no more rows than a window holds lie within some radius of a query, then all of them are in its window with full
weight. So if `depth` of their labels are at or below a level, the window's low order statistic is too.
"""

from steadfit.core.arrays import Array
from steadfit.core.runtime.jit import formula, loop

FILL = 0.96  # the share of a window that a radius aims to hold: more shows more, and overshoots more often
TRIES = 4  # radii for each query: more find one where the rows' density changes quickly, and waste time on ties
FURTHER = 1 + 1e-9  # covers the rounding by which these distances can differ from the corridor's own


@formula
def _measure(columns: Array, place: Array, rate: Array, cap: Array, distance: Array) -> None:
    for i in range(len(distance)):
        distance[i] = 0.0
    for j in range(len(columns)):
        own, per_unit, most = place[j], rate[j], cap[j]
        for i in range(len(distance)):
            along = abs(columns[j, i] - own) * per_unit
            distance[i] += along if along < most else most


@formula
def _count(distance: Array, y: Array, radius: float, below: float, above: float) -> tuple[int, int]:
    """The rows within the radius, and the fewer of those with a label up to `below` and with one from `above`."""
    rows, low, high, further = 0, 0, 0, radius * FURTHER
    for i in range(len(y)):
        inside = distance[i] <= radius
        rows += distance[i] <= further
        low += inside & (y[i] <= below)
        high += inside & (y[i] >= above)
    return rows, min(low, high)


@loop
def show_beyond(
    rows: tuple[Array, Array],
    metric: tuple[Array, Array],
    stage: tuple[int, int],
    radius: float,
    places: Array,
    levels: Array,
    distance: Array,
    shown: Array,
) -> None:
    """Sets `shown[k]` if the low order statistic is at most `levels[k, 0]`, and the high one at least `levels[k, 1]`.

    `rows` are columns and labels that hold the windows of all `places`. `metric` is each input's rate, and the most
    that it adds to a distance. `radius` is a first guess, and `distance` is room to work in.
    """
    (columns, y), (size, depth) = rows, stage
    for k in range(len(places)):
        _measure(columns, places[k], metric[0], metric[1], distance)
        for _ in range(TRIES):
            count, beyond = _count(distance, y, radius, levels[k, 0], levels[k, 1])
            shown[k] = count <= size and beyond >= depth
            if shown[k] or FILL**2 * size <= count <= size:
                break
            radius *= min(FILL * size / count, 2.0) ** (1 / len(columns))
