"""Prints tables."""

from collections.abc import Iterable, Sequence


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 0) -> None:
    """The first `text_columns` are set to the left, the others to the right."""
    print("| " + " | ".join(header) + " |")
    print("|" + "---|" * text_columns + "--:|" * (len(header) - text_columns))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def figure(value: float, digits: int = 3) -> str:
    """Rounded to significant digits, with no exponent."""
    return f"{float(f'{value:.{digits}g}'):,.0f}" if abs(value) >= 10 ** (digits - 1) - 0.05 else f"{value:#.{digits}g}"
