"""The command line. Commands import what is heavy only when they run, so that `--help` is instant."""

import gc
import signal
import sys
from typing import NoReturn

# New containers between two searches for cycles. At Python's default, the searches take a fifth of the time of the
# imports, which make no garbage; at more, garbage would wait longer.
OBJECTS_PER_COLLECTION = 500_000


def main() -> NoReturn:
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    from steadfit.cli.app import run

    # As an exception, a request to stop unwinds like Ctrl-C does, and so removes half-written files.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is not signal.SIG_IGN:
            signal.signal(getattr(signal, name), lambda number, frame: sys.exit(128 + number))
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    status = run(sys.argv[1:])
    gc.freeze()  # spares the exit its search through every library's objects
    sys.exit(status)
