"""Writes files so that a failed or interrupted run leaves the earlier ones as they were."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import TracebackType

PathName = str | os.PathLike[str]


def _beside(target: Path, named_like: Path) -> Path:
    """A hidden name in the target's folder. It keeps the suffixes, from which writers choose a format."""
    return target.with_name(f".steadfit-{secrets.token_hex(6)}{''.join(named_like.suffixes[-2:])[-40:]}")


def _same_file(a: Path, b: Path) -> bool:
    return a == b or (a.exists() and b.exists() and a.samefile(b))


def _keep_copy(target: Path, copy: Path) -> None:
    try:
        os.link(target, copy)
    except OSError:  # a file system without hard links
        shutil.copy2(target, copy)


class Outputs:
    """The files that one run writes: all of them appear when the `with` block ends, or none does.

    >>> with Outputs(inputs=["data.csv"]) as outputs:
    ...     outputs.stage("result.txt").write_text("done")
    """

    def __init__(self, inputs: Iterable[PathName] = ()) -> None:
        self._inputs = [Path(os.path.realpath(path)) for path in inputs]
        self._staged: dict[Path, Path] = {}  # the temporary file of each target
        self._backups: dict[Path, Path] = {}

    def stage(self, path: PathName) -> Path:
        """An empty file to write in place of `path`. A path that cannot be written is refused now, before the work."""
        path = Path(path)
        if path.is_dir():
            raise IsADirectoryError(errno.EISDIR, "Is a folder, not a file", str(path))
        if path.exists() and not path.is_file():  # a device or a pipe holds nothing to lose, and must not be replaced
            return path
        target = Path(os.path.realpath(path))  # write through a symbolic link, as open() does
        if any(_same_file(target, source) for source in self._inputs):
            raise ValueError(f"{path} is an input and would be overwritten; choose another name for the output")
        if any(_same_file(target, other) for other in self._staged):
            raise ValueError(f"{path} is named for two outputs; give each its own file")
        if not target.parent.is_dir():
            raise FileNotFoundError(errno.ENOENT, "The folder does not exist", str(path))
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, "The file is read-only", str(path))
        temporary = self._staged[target] = _beside(target, path)
        try:  # the next version of a private file is private from its first byte
            temporary.touch(target.stat().st_mode & 0o777 if target.exists() else 0o666, exist_ok=False)
        except OSError as error:
            del self._staged[target]
            raise OSError(error.errno, error.strerror, str(path)) from None
        return temporary

    def __enter__(self) -> "Outputs":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            if kind is None:
                self._prepare()
                self._rename_all()
        finally:
            for leftover in [*self._staged.values(), *self._backups.values()]:
                with suppress(OSError):
                    leftover.unlink()

    def _prepare(self) -> None:
        """All that is slow or likely to fail, such as finding the disk full, comes before the first rename."""
        for target, temporary in self._staged.items():
            with temporary.open("r+b") as written:
                os.fsync(written.fileno())
            if target.exists():
                with suppress(OSError):  # some network and removable drives have no modes to keep
                    shutil.copymode(target, temporary)
                if len(self._staged) > 1:
                    self._backups[target] = _beside(target, target)
                    _keep_copy(target, self._backups[target])

    def _rename_all(self) -> None:
        try:
            for target, temporary in self._staged.items():
                os.replace(temporary, target)
        except BaseException:
            if len(self._staged) > 1:  # a single rename either happened or did not
                self._roll_back()
            raise

    def _roll_back(self) -> None:
        backups, self._backups = self._backups, {}  # if putting one back fails, no backup is deleted
        for target, temporary in self._staged.items():
            if temporary.exists():
                if target in backups:
                    backups[target].unlink()
            elif target in backups:
                os.replace(backups[target], target)
            else:
                target.unlink()


@contextmanager
def replacing(path: PathName) -> Iterator[Path]:
    """A temporary file that takes the place of `path` if the `with` block ends without an error."""
    with Outputs() as outputs:
        yield outputs.stage(path)
