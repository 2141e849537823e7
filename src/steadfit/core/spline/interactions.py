"""How many coefficients the shrunk interactions get.

A solve costs the cube of all the coefficients. So the interactions share a fixed room, which is small at first. The
search settles the link and the repeated values there, and then proposes the final room if the small one was too tight.
"""

from collections.abc import Iterable
from typing import TypeGuard

from steadfit.core.spline.ruler import Ruler
from steadfit.core.spline.shrinkage import Shrinkage, shrunk_tensor

FIRST_ROOM, FINAL_ROOM = 600, 1700  # coefficients of all interactions: time against detail
USEFUL_SIZE = 90  # a new interaction needs so much room: with less, it would show too little to be worth its place
ROWS_PER_SHRUNK = 8  # rows per coefficient of an interaction that has all the room it wants
SHRUNK_SIZES = (24, 200)  # its least and most coefficients: more show finer detail
IN_USE = 0.15  # of its coefficients, as degrees of freedom: an interaction that uses less would gain nothing from more
SATURATED = 0.5  # one that uses this share gets three times as many
LARGEST_SHRUNK = (600, 0.5)  # up to so many, and so many for each row

Rulers = dict[int, Ruler]


def is_interaction(part: object) -> TypeGuard[Shrinkage]:
    return isinstance(part, Shrinkage) and len(part.tensor.axes) > 1


def room_left(room: int, parts: Iterable[object]) -> int:
    return room - sum(part.tensor.size for part in parts if is_interaction(part))


def _wanted(rows: float) -> float:
    return min(max(rows / ROWS_PER_SHRUNK, SHRUNK_SIZES[0]), SHRUNK_SIZES[1])


def new_effects(terms: list[tuple[int, ...]], rulers: Rulers, room: int, rows: float, weight: float) -> list[Shrinkage]:
    """Random effects for those terms. The interactions share the room evenly, and small ones leave theirs to others."""
    in_order = sorted(terms, key=lambda inputs: (len(inputs) > 1, shrunk_tensor(inputs, rulers, _wanted(rows)).size))
    parts: list[Shrinkage] = []
    for inputs in in_order:
        share = max(room_left(room, parts) / (len(terms) - len(parts)), SHRUNK_SIZES[0])
        parts.append(Shrinkage.loose(shrunk_tensor(inputs, rulers, min(share, _wanted(rows))), weight))
    return parts


def grown(part: Shrinkage, dof: float, rulers: Rulers, rows: float, weight: float) -> Shrinkage:
    """The interaction at the size that it wanted, if it has made use of a smaller one. Else it is returned as it is."""
    tensor = shrunk_tensor(part.tensor.inputs, rulers, _wanted(rows))
    return part.moved_to(tensor, weight) if tensor.size > part.tensor.size and dof > IN_USE * part.tensor.size else part


def tripled(part: Shrinkage, rulers: Rulers, room: int, rows: float, weight: float) -> Shrinkage:
    """The interaction with up to three times the coefficients. If it can have no more, it is returned as it is."""
    size = part.tensor.size
    most = min(3 * size, size + room, LARGEST_SHRUNK[0], LARGEST_SHRUNK[1] * rows)
    tensor = shrunk_tensor(part.tensor.inputs, rulers, most)
    return Shrinkage.loose(tensor, weight) if tensor.size > size else part
