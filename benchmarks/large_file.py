"""Peak memory and time of `steadfit fit` on files that are too large to load.

python -m benchmarks.large_file [--quick]

The files are made in the temporary folder (TMPDIR), which needs 6 GB, and are deleted afterwards. Linux and macOS.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

PART_ROWS = 1_000_000
CASES = (  # the input, its rows in millions, and the outputs beside the model
    ("rows.parquet", 100, []),
    ("one-row-group.parquet", 50, []),
    ("part-*.parquet", 20, ["--out", "out.parquet"]),
    ("rows.csv", 20, ["--out", "out.csv", "--report", "report.html"]),
)


def write_rows(path: Path, parts: int) -> None:
    """sin(x) with noise 0.2. A twentieth of the rows are junk, and all from 4 to 4.3 read 5 too high."""
    import numpy as np
    import polars as pl

    for part in range(parts):
        random = np.random.default_rng(part)
        x = random.uniform(0, 10, PART_ROWS)
        y = np.sin(x) + random.normal(0, 0.2, PART_ROWS) + 5 * ((x > 4) & (x < 4.3))
        y = np.where(random.random(PART_ROWS) < 0.05, random.uniform(-10, 10, PART_ROWS), y)
        pl.DataFrame({"x": x, "y": y}).write_parquet(path.with_name(f"part-{part}.parquet"))
    rows = pl.scan_parquet(path.with_name("part-*.parquet"))
    if path.suffix == ".csv":
        rows.sink_csv(path)
    elif "*" not in path.name:
        rows.sink_parquet(path, row_group_size=parts * PART_ROWS if path.stem == "one-row-group" else None)


def largest_error(model: Path) -> float:
    import numpy as np

    from steadfit import load

    x = np.linspace(0, 10, 2001)
    return float(np.abs(load(model).predict(x[:, None]) - np.sin(x)).max())


def measure(arguments: list[str], folder: Path) -> tuple[int, float, float, float]:
    """The rows that the command used, its seconds on the clock and of CPU, and its peak resident bytes."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "steadfit", *arguments], cwd=folder, stdout=subprocess.PIPE) as child:
        assert child.stdout is not None
        summary = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit("steadfit failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return json.loads(summary)["used"], time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="5,000,000 rows in each case")
    quick = parser.parse_args().quick
    print("| Input | Rows | Size | Also writes | Time | CPU time | Peak memory | Largest error |")
    print("|---|--:|--:|---|--:|--:|--:|--:|")
    # A child's peak starts from its parent's, so this process stays small and leaves the arrays to another.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as helper:
        for name, millions, outputs in CASES:
            with tempfile.TemporaryDirectory(prefix="steadfit-") as place:
                folder = Path(place)
                helper.submit(write_rows, folder / name, 5 if quick else millions).result()
                size = sum(file.stat().st_size for file in folder.glob(name))
                command = ["fit", name, "--x", "x", "--y", "y", "--json", "--model", "model", *outputs]
                rows, clock, cpu, peak = measure(command, folder)
                error = helper.submit(largest_error, folder / "model").result()
            print(
                f"| `{name}` | {rows:,} | {size / 1e6:,.0f} MB | {', '.join(outputs[1::2])} "
                f"| {clock:.0f} s | {cpu:.0f} s | {peak / 1e6:.0f} MB | {error:.4f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
