import os
import stat

import pytest

from steadfit.files.write.atomic import Outputs, replacing

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links, modes and pipes")


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def write_three(folder, then=None):
    with Outputs() as outputs:
        for name in ("old.csv", "new.png", "last.html"):
            outputs.stage(folder / name).write_text("after")
        if then:
            raise then


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "old.csv").write_text("before")
    (tmp_path / "last.html").write_text("before")
    return tmp_path


def test_all_outputs_appear_and_nothing_else(folder):
    write_three(folder)
    assert contents(folder) == {"old.csv": "after", "new.png": "after", "last.html": "after"}


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt, SystemExit])
def test_a_failed_run_changes_nothing(folder, error):
    with pytest.raises(error):
        write_three(folder, then=error)
    assert contents(folder) == {"old.csv": "before", "last.html": "before"}


@pytest.mark.parametrize("hard_links", [True, False])
@pytest.mark.parametrize("error", [PermissionError, KeyboardInterrupt])
def test_a_failed_rename_undoes_the_earlier_ones(folder, monkeypatch, error, hard_links):
    rename = os.replace

    def locked(source, target):
        if target.name == "last.html":
            raise error
        rename(source, target)

    def no_link(source, target):
        raise OSError

    monkeypatch.setattr(os, "replace", locked)
    if not hard_links:
        monkeypatch.setattr(os, "link", no_link)
    with pytest.raises(error):
        write_three(folder)
    assert contents(folder) == {"old.csv": "before", "last.html": "before"}


def test_paths_that_cannot_work_are_refused_when_staged(folder):
    with Outputs(inputs=[folder / "old.csv"]) as outputs:
        with pytest.raises(ValueError, match="is an input"):
            outputs.stage(folder / ".." / folder.name / "old.csv")
        with pytest.raises(FileNotFoundError, match="folder does not exist"):
            outputs.stage(folder / "absent" / "a.csv")
        with pytest.raises(IsADirectoryError):
            outputs.stage(folder)
        outputs.stage(folder / "a.csv")
        with pytest.raises(ValueError, match="two outputs"):
            outputs.stage(folder / "a.csv")


def test_the_temporary_file_keeps_the_suffixes_even_of_a_long_name(tmp_path):
    with replacing(tmp_path / ("a" * 245 + ".csv.gz")) as temporary:
        assert temporary.name.endswith(".csv.gz")
        assert temporary.parent == tmp_path.resolve()


@posix
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_recognised_under_another_name(folder, link):
    link(folder / "old.csv", folder / "alias.csv")
    with pytest.raises(ValueError, match="is an input"), Outputs(inputs=[folder / "old.csv"]) as outputs:
        outputs.stage(folder / "alias.csv")


@posix
def test_links_and_permissions_are_kept(folder):
    (folder / "old.csv").chmod(0o600)
    (folder / "link.csv").symlink_to("old.csv")
    with replacing(folder / "link.csv") as temporary:
        assert stat.S_IMODE(temporary.stat().st_mode) == 0o600
        temporary.write_text("after")
    assert (folder / "link.csv").is_symlink()
    assert (folder / "old.csv").read_text() == "after"
    assert stat.S_IMODE((folder / "old.csv").stat().st_mode) == 0o600


@posix
def test_a_pipe_is_written_directly(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with replacing(tmp_path / "pipe") as path:
        assert path == tmp_path / "pipe"
    assert (tmp_path / "pipe").is_fifo()
