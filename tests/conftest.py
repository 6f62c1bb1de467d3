import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from detens_pgm.cli.app import main

# No deadline: the first example compiles the kernels.
settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=60, suppress_health_check=HealthCheck
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=2000)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _handle_sigint():
    """A shell starts a background job with SIGINT ignored, and Python then installs no handler."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets beside the checkout; tests that need it skip without it."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the data sets in ../shared")
    return folder


@pytest.fixture
def detens(capsys):
    """Run the command line in this process; gives `status`, `out` and `err`."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code or 0, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def drawn_labels(tmp_path_factory):
    """The label file of 30 pictures of a drawn object with six parts."""
    from benchmarks.drawn import write_set

    return write_set(tmp_path_factory.mktemp("drawn"), 30)
