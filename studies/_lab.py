"""What a running study is given: its size, its progress bar and its random numbers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from rich.progress import Progress

Item = TypeVar("Item")


@dataclass(frozen=True)
class Lab:
    quick: bool = False
    progress: Progress = field(default_factory=lambda: Progress(disable=True))

    def size(self, full: Item, quick: Item) -> Item:
        """`quick` under --quick, and otherwise `full`."""
        return quick if self.quick else full

    def track(self, items: Iterable[Item], label: str = "") -> Iterator[Item]:
        """Yields the items under a progress bar."""
        items = list(items)
        task = self.progress.add_task(f"  {label}", total=len(items))
        for item in items:
            yield item
            self.progress.advance(task)
        self.progress.remove_task(task)

    def sweep(
        self,
        measure: Callable[[Any, np.random.Generator], ArrayLike],
        values: Sequence[Any] | NDArray[Any],
        repeats: int,
        label: str = "",
        seed: int = 0,
    ) -> NDArray[np.float64]:
        """`measure(value, rng)` for each repeat and value, as an array (repeats, values, *shape of one result).

        Each call has its own stream of random numbers, so more repeats leave the earlier ones as they were.
        """
        trials = self.track(product(range(repeats), range(len(values))), label)
        results = np.array([measure(values[i], np.random.default_rng([seed, r, i])) for r, i in trials], float)
        return results.reshape(repeats, len(values), *results.shape[1:])
