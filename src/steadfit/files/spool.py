"""What is set aside for later: in memory while it is small, and then in a temporary file."""

import io
import pickle
import weakref
from array import array
from collections import defaultdict
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import polars as pl

IN_MEMORY = 16 * 2**20  # bytes of each spool: more spare the disk


class Spool:
    """Runs of bytes, by number. It can also stand for the runs of a `file`, which it then closes."""

    def __init__(self, file: IO[bytes] | None = None, start: int = 0) -> None:
        self._file = file or SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        self.ends = array("q", [start])
        weakref.finalize(self, self._file.close)

    def add(self, content: bytes) -> int:
        if self._file.tell() != self.ends[-1]:
            self._file.seek(self.ends[-1])
        self.ends.append(self.ends[-1] + self._file.write(content))
        return len(self.ends) - 2

    def __getitem__(self, number: int) -> bytes:
        self._file.seek(self.ends[number])
        return self._file.read(self.ends[number + 1] - self.ends[number])


class Frames:
    """Data frames, of which any number can be put under one key."""

    def __init__(self) -> None:
        self._spool = Spool()
        self._numbers: dict[int, array[int]] = defaultdict(lambda: array("q"))

    def deal(self, frame: pl.DataFrame, keys: pl.Expr) -> None:
        """Puts each row under its key."""
        for (key,), part in frame.with_columns(_key=keys).partition_by("_key", include_key=False, as_dict=True).items():
            part.write_ipc(content := io.BytesIO())
            self._numbers[key].append(self._spool.add(content.getvalue()))

    def keys(self) -> list[int]:
        return sorted(self._numbers)

    def under(self, key: int) -> Iterator[pl.DataFrame]:
        return (pl.read_ipc(self._spool[number]) for number in self._numbers[key])


class Shelf:
    """Python objects by key."""

    def __init__(self) -> None:
        self._spool = Spool()
        self._numbers: dict[Any, int] = {}

    def __setitem__(self, key: Any, value: Any) -> None:
        self._numbers[key] = self._spool.add(pickle.dumps(value))

    def __getitem__(self, key: Any) -> Any:
        return pickle.loads(self._spool[self._numbers[key]])

    def __contains__(self, key: Any) -> bool:
        return key in self._numbers
