"""Many models, which stay on disk as a model file has them, and are built one at a time when they are needed."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from steadfit.files.model.encoding import Decoder, Encoder
from steadfit.files.spool import Spool

FEW_MODELS = 100  # so many are all in memory, where rows reach them without being brought together first
ARRAY_START = re.compile(rb'("order":"[CF]","start":)(\d+)')  # inside a string, each quotation mark has a backslash


class Entry(NamedTuple):
    """One item of a model file's `models`, and the bytes of its arrays."""

    text: bytes
    arrays: list[Any]  # buffers, one after the other
    start: int = 0  # where the text says that they begin

    @classmethod
    def of(cls, key: str | None, model: Any) -> "Entry":
        with suppress(ValueError):  # from parts that refuse to extrapolate to each other's rows: no noise is saved
            getattr(model, "noise_", None)  # the papers' estimators measure it on first use
        encoder = Encoder()
        return cls(as_json({"key": key, "model": encoder.encode(model)}), encoder.buffers())

    def joined(self) -> "Entry":
        return self._replace(arrays=[b"".join(self.arrays)])

    def text_from(self, start: int) -> bytes:
        """For a file in which the arrays begin there."""
        shift = start - self.start
        return ARRAY_START.sub(lambda found: b"%b%d" % (found[1], int(found[2]) + shift), self.text)

    def model(self) -> Any:
        decoder = Decoder(b"".join(self.arrays), light=True, start=self.start)
        return decoder.decode(json.loads(self.text.rstrip(b",\n"))["model"])


def as_json(node: Any) -> bytes:
    return json.dumps(node, allow_nan=False, separators=(",", ":")).encode()


class StoredModels(Mapping[Any, Any]):
    """They come from one run of `steadfit fit`, and so have the same class and columns."""

    def __init__(self, texts: Spool, arrays: Spool, build: Callable[[Entry], Any] = Entry.model) -> None:
        self.numbers: dict[Any, int] = {}  # of each key's text and arrays
        self._texts, self._arrays, self._build = texts, arrays, build

    def __setitem__(self, key: Any, entry: Entry) -> None:
        self._texts.add(entry.text_from(self._arrays.ends[-1] - self._arrays.ends[0]))
        self.numbers[key] = self._arrays.add(b"".join(entry.arrays))

    def put_in_order(self, keys: Iterable[Any]) -> None:
        self.numbers = {key: self.numbers[key] for key in keys}

    def entry(self, key: Any) -> Entry:
        number, ends = self.numbers[key], self._arrays.ends
        return Entry(self._texts[number], [self._arrays[number]], ends[number] - ends[0])

    def builder(self, key: Any) -> Callable[[], Any]:
        return partial(self._build, self.entry(key))

    def __getitem__(self, key: Any) -> Any:
        return self.builder(key)()

    def __contains__(self, key: Any) -> bool:
        return key in self.numbers

    def __iter__(self) -> Iterator[Any]:
        return iter(self.numbers)

    def __len__(self) -> int:
        return len(self.numbers)


def _same(model: Any) -> Any:
    return model


def builder(models: Mapping[Any, Any], key: Any) -> Callable[[], Any]:
    """What gives that model, here or in another process."""
    return models.builder(key) if isinstance(models, StoredModels) else partial(_same, models[key])
