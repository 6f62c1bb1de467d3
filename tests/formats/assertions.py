from contextlib import contextmanager

from detens_pgm.formats.files import FileError


@contextmanager
def allow_file_error(path):
    """Accept a `FileError` only if its message is one line that has `path` and then a cause."""
    try:
        yield
    except FileError as error:
        message = str(error)
    else:
        return
    assert message.startswith(str(path))
    assert message.partition(": ")[2].strip()
    assert "\n" not in message
