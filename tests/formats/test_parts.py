import pytest

from detens_pgm.formats.files import FileError
from detens_pgm.formats.parts import read_parts


def test_an_empty_parts_file_is_refused(tmp_path):
    (tmp_path / "parts.toml").write_text("# no tables\n")
    with pytest.raises(FileError, match=r"parts\.toml: holds no parts"):
        read_parts(tmp_path / "parts.toml", ["a", "b", "c"])
