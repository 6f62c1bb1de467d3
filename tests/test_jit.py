"""The kernel cache, and running without numba's compiler. Each case needs its own process."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import detens_pgm

COMPONENTS = """
import logging; logging.basicConfig(level=logging.INFO, format="%(message)s")
from detens_pgm.components import find_component_roots
print(find_component_roots(3, [[2, 1]]).tolist())
"""


def run_script(script, directory, **environment):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(directory / "cache")} | environment
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip(), "Compiling" in result.stderr


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_file_is_compiled_again_once(suffix, tmp_path):
    assert run_script(COMPONENTS, tmp_path) == ("[0, 1, 1]", True)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[: 0 if suffix == "nbi" else 500])
    assert run_script(COMPONENTS, tmp_path) == ("[0, 1, 1]", True)
    assert run_script(COMPONENTS, tmp_path) == ("[0, 1, 1]", False)


@pytest.mark.skipif(os.name != "posix", reason="needs a file size limit")
@pytest.mark.parametrize("max_bytes", [0, 4000])
def test_a_failed_cache_write_breaks_no_run(max_bytes, tmp_path):
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({max_bytes},) * 2)"
    assert run_script(limit + COMPONENTS, tmp_path, PYTHONDONTWRITEBYTECODE="1")[0] == "[0, 1, 1]"
    assert run_script(COMPONENTS, tmp_path) == ("[0, 1, 1]", True)


def test_an_edit_in_an_imported_file_reaches_a_cached_kernel(tmp_path):
    package = tmp_path / "detens_pgm"
    shutil.copytree(
        Path(detens_pgm.__file__).parent,
        package,
        ignore=shutil.ignore_patterns("models", "__pycache__"),
    )
    (package / "example.py").write_text(
        "from detens_pgm.constants import VALUE\nfrom detens_pgm.jit import kernel\n"
        "@kernel\ndef get_value(): return VALUE\n"
    )
    for value in ("1", "22"):
        (package / "constants.py").write_text(f"VALUE = {value}\n")
        script = "from detens_pgm.example import get_value; print(get_value())"
        assert run_script(script, tmp_path)[0] == value
    assert len(list(tmp_path.rglob("*.nbi"))) == 1


def test_every_solver_runs_without_the_compiler(tmp_path):
    script = """
from detens_pgm.covering import find_cover
from detens_pgm.inference import *
from detens_pgm.testing import check_backend, check_factor, problems
for name in "exact", "elimination", "max-product", "mplp":
    check_backend(name, problems(structured=True), exact=name[0] == "e", max_examples=15)
check_factor(CardinalityFactor(range(3), [0, 1, -1, 2]), max_examples=10)
print(len(find_cover(5, 4, method="greedy").hypergraph.edges))
"""
    assert run_script(script, tmp_path, NUMBA_DISABLE_JIT="1") == ("3", False)


def test_the_cover_search_runs_without_the_compiler(tmp_path):
    script = """
from detens_pgm.covering import find_cover
cover = find_cover(7, 4)
print(len(cover.edges), cover.tolerance)
"""
    assert run_script(script, tmp_path, NUMBA_DISABLE_JIT="1") == ("12 3", False)


def test_importing_a_kernel_registers_no_listener(tmp_path):
    script = """
from numba.core import event
event.register = None
import detens_pgm.inference.search.portfolio
"""
    assert run_script(script, tmp_path) == ("", False)


def test_the_first_command_compiles_the_image_kernels_in_another_process(tmp_path):
    script = """
from detens_pgm.cli.warm_up import compile_detector
from detens_pgm.demo import PHOTO
from detens_pgm.detector import Detector
from numba.core import event
compile_detector()
with event.install_recorder("numba:compile") as recorder:
    object_count = len(Detector.load("face").detect(PHOTO))
print(object_count, len(recorder.buffer))
"""
    assert run_script(script, tmp_path)[0] == "1 0"
    assert not list(tmp_path.rglob("recursion.*")), "detection needs no elimination"
