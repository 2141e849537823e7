"""The command line. Commands import what is heavy only when they run, so that `--help` is instant."""

import signal
import sys
from typing import NoReturn


def main() -> NoReturn:
    from steadfit.cli.app import run

    # As an exception, a request to stop unwinds like Ctrl-C does, and so removes half-written files.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is not signal.SIG_IGN:
            signal.signal(getattr(signal, name), lambda number, frame: sys.exit(128 + number))
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    sys.exit(run(sys.argv[1:]))
