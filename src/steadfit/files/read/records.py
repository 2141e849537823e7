"""Cuts delimited text into numbered records, which Polars then reads as cells.

Polars reads standard CSV only, and cannot say on which line a row stands. So each record gets its line number here,
and loose ones (runs of spaces, a bare quotation mark) are brought into the standard form.
"""

import re
from dataclasses import dataclass

import polars as pl

QUOTED = r'"(?:[^"]|"")*"'
UNCLOSED = r'"(?:[^"]|"")*\z'
LINE_END = r"\r\n|\r|\n"
WORD = rf"{QUOTED}|[^ \t]+"  # a cell between spaces


@dataclass(frozen=True)
class Dialect:
    separator: str  # a space stands for any run of spaces and tabs

    @property
    def _gap(self) -> str:
        return r" \t" if self.separator == " " else self.separator

    @property
    def _pad(self) -> str:
        """What may stand around a quoted cell."""
        return "" if self.separator == " " else " *"

    def records(self, block: str, first_line: int) -> tuple[pl.DataFrame, str]:
        """The columns `text` and `line`, and what is left if the block ends inside a quoted cell."""
        if '"' not in block or self._one_line_each(block):  # the usual case, and quicker
            block = block.replace("\r\n", "\n").replace("\r", "\n") if "\r" in block else block
            texts = pl.Series("text", [block.removesuffix("\n")]).str.split("\n")[0].rename("text")
            return texts.to_frame().with_columns(line=first_line + pl.int_range(pl.len())), ""
        cell = rf"(?:{self._pad}{QUOTED}{self._pad}|{self._pad}{UNCLOSED}|[^{self._gap}\r\n]*)"
        record = rf"(?:# [^\r\n]*|{cell}(?:[{self._gap}]{cell})*)(?:{LINE_END}|\z)"
        # The added line is a record of its own unless a quoted cell swallows it.
        texts = pl.Series([block if block.endswith(("\r", "\n")) else block + "\n"]) + "."
        texts = texts.str.extract_all(record)[0].rename("text")
        texts, rest = texts.head(-1), texts[-1][:-1]
        spans = pl.col("text").str.count_matches(LINE_END).cast(pl.Int64)
        return texts.to_frame().select(
            pl.col("text").str.strip_chars_end("\r\n"), line=first_line + spans.cum_sum() - spans
        ), rest

    def _one_line_each(self, block: str) -> bool:
        cell = rf'(?:"(?:[^"\r\n]|"")*"|[^"\r\n{self._gap}]*)'
        return bool(pl.Series([block]).str.contains(rf"^(?:{cell}[{self._gap}\r\n])*{cell}$")[0])

    def standard(self, texts: pl.Series) -> pl.Series:
        """With one separator between cells, and quotation marks only around whole cells."""
        if self.separator == " ":
            texts = (texts + " ").str.replace_all(rf"[ \t]*({WORD})[ \t]+", "$1 ").str.strip_chars_end(" \t")
        return self.requoted(texts)

    def requoted(self, texts: pl.Series) -> pl.Series:
        if not texts.str.contains('"', literal=True).any():
            return texts
        cell = rf'(?:{QUOTED}|[^"{self._gap}]*)'
        loose = (~texts.str.contains(rf"^{cell}(?:[{self._gap}]{cell})*$")).arg_true()
        if not len(loose):
            return texts
        pattern = re.compile(rf"(?:{self._pad}({QUOTED}){self._pad}|([^{self._gap}]*))([{self._gap}]|\Z)")
        return texts.clone().scatter(loose, [pattern.sub(_requoted, text) for text in texts.gather(loose)])

    def widths(self, texts: pl.Series, filled: bool = False) -> pl.Series:
        """The number of cells in standard records; with `filled`, up to the last one that is not blank."""
        if texts.str.contains('"', literal=True).any():
            # Of a quoted cell only a character is kept that is no separator, if it has one.
            texts = texts.str.replace_all(rf'"[{self._gap}\s]*([^"])?[^"]*"', "$1")
        if filled:
            texts = texts.str.strip_chars_end(f"{self.separator} \t")
        return texts.str.count_matches(self.separator, literal=True) + 1

    def cells(self, texts: pl.Series, width: int) -> pl.DataFrame:
        """The first `width` cells of standard records, in columns named by position."""
        header = self.separator.join(map(str, range(width)))
        source = f"{header}\n{texts.str.join(chr(10))[0]}\n" if len(texts) else header
        return pl.read_csv(source.encode(), separator=self.separator, infer_schema=False, truncate_ragged_lines=True)


def _requoted(cell: re.Match[str]) -> str:
    quoted, bare, end = cell.groups()
    return (quoted or ('"' + bare.replace('"', '""') + '"' if '"' in bare else bare)) + end
