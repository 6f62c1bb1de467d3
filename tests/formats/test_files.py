import errno
import os
import stat
from unittest.mock import Mock

import pytest

from detens_pgm.formats.files import (
    FileError,
    check_output,
    naming,
    read_text,
    write_file,
)

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and modes")


@pytest.fixture
def earlier(tmp_path):
    (tmp_path / "out.txt").write_text("earlier")
    return tmp_path / "out.txt"


def test_an_error_names_only_the_innermost_file():
    with pytest.raises(FileError, match=r"^inner: bad$"), naming("outer"), naming("inner"):
        raise ValueError("bad")


@pytest.mark.parametrize("raw", [b"a\nb\n", b"\xef\xbb\xbfa\r\nb\r\n", b"a\rb\r"])
def test_text_loses_its_bom_and_its_line_ends(earlier, raw):
    earlier.write_bytes(raw)
    assert read_text(earlier) == "a\nb\n"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_other_encodings_are_refused_with_the_remedy(earlier, encoding):
    earlier.write_text("a,b" if encoding == "utf-16-le" else "é,b", encoding)
    with pytest.raises(FileError, match=r"out.txt: .*save it as UTF-8"):
        read_text(earlier)


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_an_interrupted_write_leaves_the_earlier_file_and_nothing_else(earlier, fault, monkeypatch):
    monkeypatch.setattr(os, "fsync", Mock(side_effect=fault))
    with pytest.raises((KeyboardInterrupt, FileError)):
        write_file(earlier, b"later")
    assert earlier.read_text() == "earlier"
    assert list(earlier.parent.iterdir()) == [earlier]


@posix
def test_a_write_follows_a_link_and_keeps_the_file_private(earlier, tmp_path):
    earlier.chmod(0o600)
    (link := tmp_path / "link.txt").symlink_to(earlier)
    write_file(link, b"later")
    assert (link.is_symlink(), earlier.read_text()) == (True, "later")
    assert stat.S_IMODE(earlier.stat().st_mode) == 0o600


@posix
@pytest.mark.parametrize("act", [check_output, lambda path: write_file(path, b"")])
def test_a_pipe_is_never_replaced_by_a_file(tmp_path, act):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(FileError, match="pipe: is not an ordinary file"):
        act(pipe)
    assert pipe.is_fifo()


@posix
def test_an_input_is_refused_as_output_under_any_name(earlier, tmp_path):
    (tmp_path / "soft").symlink_to(earlier)
    (tmp_path / "hard").hardlink_to(earlier)
    for name in "out.txt", "soft", "hard", f"../{tmp_path.name}/out.txt":
        with pytest.raises(FileError, match="is also an input"):
            check_output(tmp_path / name, [tmp_path / "absent", earlier])


@pytest.mark.parametrize(
    ("name", "message"), [("", "is a folder"), ("no/out", "folder is missing")]
)
def test_an_output_that_cannot_be_written_is_refused(tmp_path, name, message):
    with pytest.raises(FileError, match=message):
        check_output(tmp_path / name)


def test_a_short_write_is_detected(earlier, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: os.ftruncate(descriptor, 2))
    with pytest.raises(FileError, match=r"out\.txt: only 2 of 5 bytes"):
        write_file(earlier, b"later")
    assert earlier.read_text() == "earlier"
