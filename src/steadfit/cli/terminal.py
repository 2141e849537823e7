"""Printing and progress. Nothing here reads markup, so a user's text stays text."""

import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from steadfit.files.write.controls import SPELLED_OUT


def plain(text: str) -> str:
    """With the characters that would steer a terminal spelled out."""
    return "".join(SPELLED_OUT.get(c, c) for c in text).encode(errors="backslashreplace").decode()


def say(line: str) -> None:
    """One line on standard error."""
    print(plain(line), file=sys.stderr, flush=True)


def show(lines: Iterable[str], aside: bool = False) -> None:
    """A summary. It goes `aside`, to standard error, when standard output carries data."""
    print("\n".join(map(plain, lines)), file=sys.stderr if aside else sys.stdout, flush=True)


def show_json(facts: dict[str, Any], aside: bool = False) -> None:
    """A value may be any collection, even one too large for memory: it is written item by item."""
    stream = sys.stderr if aside else sys.stdout
    for number, (key, value) in enumerate(facts.items()):
        stream.write(f"{',' if number else '{'}\n  {json.dumps(key)}: ")
        if isinstance(value, Iterable) and not isinstance(value, str | dict):
            opening = "["
            for item in value:
                stream.write(f"{opening}\n    {_json(item, 4)}")
                opening = ","
            stream.write("[]" if opening == "[" else "\n  ]")
        else:
            stream.write(_json(value, 2))
    print("\n}", file=stream, flush=True)


def _json(value: Any, indent: int) -> str:
    return json.dumps(_strict(value), indent=2, allow_nan=False).replace("\n", "\n" + " " * indent)


def _strict(value: Any) -> Any:
    """Plain Python values, with null for the numbers that JSON lacks."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def progress(task: str, table: Any = None, hidden: bool = False) -> Iterator[Callable[[float], None]]:
    """A bar on a terminal, and nothing elsewhere. It follows the passes over `table`, or the shares it is told."""
    if hidden or not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        bar = bars.add_task(task, total=None)

        def advance(share: float) -> None:
            bars.update(bar, total=1.001, completed=share)  # never quite full, which would stop the clock

        if table is not None:
            table.on_progress = advance
        yield advance
