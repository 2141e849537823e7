"""Runs the named studies, or all of them. Each writes a figure and a CSV, and prints its exponents."""

import argparse
import pkgutil
import time
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType

from rich.console import Console
from rich.progress import Progress

import studies
from studies._lab import Lab
from studies._output import exponent_table, write_csv, write_figure

ROOT = Path(__file__).resolve().parent.parent


def study_names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(studies.__path__) if not module.name.startswith("_"))


def _title(study: ModuleType) -> str:
    return (study.__doc__ or study.__name__).splitlines()[0].rstrip(".")


def main(arguments: Sequence[str] | None = None) -> None:
    known = study_names()
    parser = argparse.ArgumentParser(prog="python -m studies", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="STUDY", help=f"any of: {', '.join(known)}")
    parser.add_argument("--quick", action="store_true", help="small sizes: a check that all runs, with rough exponents")
    parser.add_argument("--out", type=Path, help="folder for results (default: docs/studies; build/studies if --quick)")
    parser.add_argument("--list", action="store_true", help="say what each study is about, and run none")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"no study is called {unknown[0]!r}; choose from {', '.join(known)}")
    chosen = {name: import_module(f"studies.{name}") for name in options.names or known}
    if options.list:
        print("\n".join(f"{name}: {_title(study)}" for name, study in chosen.items()))
        return

    # Quick results go elsewhere, so that they never replace the figures that the docs show.
    folder = options.out or ROOT / ("build" if options.quick else "docs") / "studies"
    folder.mkdir(parents=True, exist_ok=True)
    for place, (name, study) in enumerate(chosen.items()):
        start = time.perf_counter()
        with Progress(console=Console(stderr=True), transient=True) as progress:
            progress.add_task(f"{name} ({place + 1} of {len(chosen)})", total=len(chosen), completed=place)
            panels = study.run(Lab(options.quick, progress))
        table = exponent_table(panels)  # first, so that a fit that fails leaves the earlier files whole
        write_csv(folder / f"{name}.csv", panels)
        write_figure(folder / f"{name}.png", _title(study), panels)
        print(f"## {_title(study)}\n\n{table}\n")
        print(f"Wrote {folder / name}.png and .csv in {time.perf_counter() - start:.0f} s.\n", flush=True)


if __name__ == "__main__":
    main()
