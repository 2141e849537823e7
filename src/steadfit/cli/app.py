"""The commands, and the one place where an error becomes a line and an exit status."""

import shlex
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from steadfit import __version__
from steadfit.cli.commands.audit import audit
from steadfit.cli.commands.compile import compile_kernels
from steadfit.cli.commands.demo import demo
from steadfit.cli.commands.fit import fit
from steadfit.cli.commands.predict import predict
from steadfit.cli.commands.screen import screen
from steadfit.cli.commands.table import table
from steadfit.cli.options import FLAG
from steadfit.cli.terminal import say

BAD_INPUT = 2
INTERRUPTED = 130

app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})
for command in (demo, fit, predict, screen, table, audit):
    app.command()(command)
app.command("compile")(compile_kernels)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"steadfit {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", metavar=FLAG, callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Fit smooth curves and surfaces to data you cannot fully trust. Start with: steadfit demo"""


def run(arguments: Sequence[str]) -> int:
    """The exit status. A command reports bad input by raising ValueError or OSError.

    Its context's `obj` is the command line, for reports.
    """
    line = shlex.join(["steadfit", *arguments])
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *where: say(f"warning: {message}")
            return app(list(arguments) or ["--help"], prog_name="steadfit", standalone_mode=False, obj=line) or 0
    except (typer.Abort, KeyboardInterrupt):
        return INTERRUPTED
    except typer.TyperException as error:
        cause = error.format_message()
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except ValueError as error:
        cause = str(error)
    except MemoryError:
        cause = "out of memory"
    say(f"error: {' '.join(line.strip() for line in cause.splitlines())}")
    return BAD_INPUT
