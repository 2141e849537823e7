"""Finds columns by name."""

import difflib
import unicodedata
from collections.abc import Callable, Sequence

NAMES_LISTED = 12  # in a message; more would no longer fit on a line or two


def loose(name: str) -> str:
    """What is left of a name without letter case, stray spaces, underscores and Unicode's variant spellings."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def matches(name: str, names: Sequence[str]) -> list[int]:
    """The places of the closest spellings, so that `T` and `t` can be two columns."""
    forms: tuple[Callable[[str], str], ...] = (str, str.strip, loose)
    for form in forms:
        if found := [place for place, other in enumerate(names) if form(other) == form(name)]:
            return found
    return []


def find_column(name: str, names: Sequence[str], source: str) -> int:
    found = matches(name, names)
    if len(found) == 1:
        return found[0]
    if found:
        raise ValueError(f"{source} has {len(found)} columns called {name!r}; rename all but one")
    spelled = {loose(other): other for other in names if other.strip()}
    near = difflib.get_close_matches(loose(name), spelled) or [key for key in spelled if loose(name) in key]
    advice = "the nearest names are" if near else "its columns are"
    raise ValueError(f"{source} has no column {name!r}; {advice} {listed([spelled[key] for key in near or spelled])}")


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_LISTED} more" if len(names) > NAMES_LISTED else ""
    return ", ".join(repr(name[:60]) for name in names[:NAMES_LISTED]) + more


def unused_name(name: str, taken: Sequence[str]) -> str:
    """`name`, or `name_2` and so on if a column would be mistaken for it."""
    used, candidate, number = {loose(other) for other in taken}, name, 1
    while loose(candidate) in used:
        number += 1
        candidate = f"{name}_{number}"
    return candidate
