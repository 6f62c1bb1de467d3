"""No command replaces a file that is not its own earlier output, or truncates one that is."""

import json
import os
import shutil
import subprocess
import sys
from itertools import combinations
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

from detens_pgm import Detector
from detens_pgm.demo import PHOTO

MODEL = "MARKOV 1  2  1  1 0  2 0.25 0.75"
DETENS = [sys.executable, "-m", "detens_pgm"]
# A command whose last argument is an output, and the content of a user's file of that name.
COMMANDS = {
    "demo --out out.jpg": PHOTO.read_bytes(),
    "solve a.uai --backend brute-force --out out.uai": MODEL.encode(),
    "compare a.uai --backends brute-force --csv out.uai": MODEL.encode(),
    "compare a.uai --backends brute-force --plot out.jpg": PHOTO.read_bytes(),
    "cover 4 4 --plot out.svg": b"<svg/>",
    "evaluate labels.jsonl --plot out.pdf": b"%PDF-1.4\n",
    "evaluate labels.jsonl --sheet out.jpg": PHOTO.read_bytes(),
    "evaluate labels.jsonl --coco out.json": json.dumps(
        [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9], "score": 1}]
    ).encode(),
    "evaluate labels.jsonl --coco-labels out.json": (
        b'{"info":{},"images":[{"id":1,"file_name":"a.jpg"}],"categories":[{"name":"cat"}]}'
    ),
}


@pytest.fixture(autouse=True)
def _working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    shutil.copy(PHOTO, "in/face.jpg")
    Path("a.uai").write_text(MODEL)
    Path("labels.jsonl").write_text('{"file": "in/face.jpg", "objects": [{"box": [177,86,92,91]}]}')


@pytest.mark.parametrize("command", COMMANDS)
def test_only_an_earlier_output_is_replaced_without_force(detens, command):
    arguments = command.split()
    (output := Path(arguments[-1])).write_bytes(COMMANDS[command])
    run = detens(*arguments)
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)
    assert f"{output}: exists and is not" in run.err
    assert output.read_bytes() == COMMANDS[command]

    assert detens(*arguments, "--force").status == 0
    assert output.read_bytes() != COMMANDS[command]
    os.utime(output, (0, 0))
    assert detens(*arguments).status == 0
    assert output.stat().st_mtime > 0


def test_a_forgotten_csv_name_does_not_overwrite_the_first_model(detens):
    shutil.copy("a.uai", "b.uai")
    assert detens("compare", "--csv", "a.uai", "b.uai").status == 2
    assert Path("a.uai").read_text() == MODEL


def test_force_does_not_overwrite_an_input(detens):
    assert "is also an input" in detens("solve", "a.uai", "--out", "a.uai", "--force").err
    assert Path("a.uai").read_text() == MODEL


def test_train_replaces_only_a_model_and_checks_before_training(detens, monkeypatch):
    monkeypatch.setattr(Detector, "train", train := Mock(return_value=Detector.load("face")))
    np.savez("arrays.npz", header=np.arange(3))
    arguments = "train", "labels.jsonl", "--out", "arrays.npz"
    assert (detens(*arguments).status, train.call_count) == (2, 0)
    assert np.load("arrays.npz")["header"].tolist() == [0, 1, 2]
    assert detens(*arguments, "--force").status == 0
    assert (detens(*arguments).status, train.call_count) == (0, 2)


@pytest.mark.parametrize("has_marker", [False, True])
@pytest.mark.parametrize("quality", [75, 92])
def test_draw_does_not_overwrite_a_photo_of_the_same_name(detens, has_marker, quality):
    Path("out").mkdir()
    Image.open(PHOTO).rotate(90).save("out/face.jpg", quality=quality, comment=b"")
    if has_marker:
        Path("out/.detens-drawings").touch()
    photo = Path("out/face.jpg").read_bytes()
    run = detens("detect", "in", "--draw", "out")
    assert (run.status, run.out, Path("out/face.jpg").read_bytes()) == (2, "", photo)
    assert "face.jpg: exists and is not a drawing" in run.err
    assert detens("detect", "in", "--draw", "out", "--force").status == 0
    assert Path("out/face.jpg").read_bytes() != photo


def test_a_drawing_without_a_comment_is_recognised_in_a_marked_directory(detens):
    Path("in/out").mkdir()
    Path("in/out/.detens-drawings").touch()
    Image.fromarray(np.array(Image.open(PHOTO))).save("in/out/face.jpg", quality=92)
    run = detens("detect", "in", "--draw", "in/out", "--json")
    assert (run.status, json.loads(run.out)["file"]) == (0, str(Path("in/face.jpg")))
    assert Image.open("in/out/face.jpg").info["comment"] == b"detens_pgm drawing"


def test_demo_checks_the_suffix_before_detecting(detens):
    run = detens("demo", "--out", "picture.txt")
    assert (run.status, run.out) == (2, "")
    assert "picture.txt: an image's name must end in" in run.err


def test_a_file_size_limit_leaves_the_earlier_drawing_intact(detens):
    resource = pytest.importorskip("resource")
    assert detens("detect", "in", "--draw", "out").status == 0
    drawing = Path("out/face.jpg").read_bytes()
    limit = len(drawing) - 100  # so that only the last write is short
    run = subprocess.run(
        [*DETENS, "detect", "in", "--draw", "out"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        capture_output=True,
        text=True,
    )
    assert (run.returncode, run.stderr.count("face.jpg: File too large")) == (2, 1)
    assert [file.read_bytes() for file in Path("out").iterdir()] == [drawing]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("options", [[], ["--json"], ["--help"]])
def test_a_full_standard_output_is_named(options):
    with Path("/dev/full").open("w") as full:
        command = [*DETENS, "solve", "a.uai", "--backend", "brute-force", *options]
        run = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (run.returncode, run.stderr) == (2, "detens: standard output: No space left on device\n")


@pytest.mark.parametrize(
    "command",
    [
        "solve a.uai --backend brute-force --out out.MPE",
        "compare a.uai --backends brute-force --csv out.csv",
        "evaluate labels.jsonl --coco out.json",
    ],
)
def test_a_closed_standard_output_does_not_lose_the_output_file(command):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with os.fdopen(write_descriptor, "wb") as pipe:
        subprocess.run([*DETENS, *command.split()], stdout=pipe)
    assert Path(command.split()[-1]).stat().st_size > 0


def test_solve_writes_no_result_without_a_feasible_assignment(detens):
    scopes = [f"2 {a} {b}" for a, b in combinations(range(12), 2)]
    table = " ".join(map(str, [121, *(1 - np.eye(11, dtype=int)).ravel()]))
    lines = ["MARKOV 12", "11 " * 12, str(len(scopes)), *scopes, *[table] * len(scopes)]
    Path("pigeons.uai").write_text("\n".join(lines))
    Path("r.MPE").write_text("MPE\n1 0\n")
    run = detens("solve", "pigeons.uai", "--time-limit", 0.02, "--out", "r.MPE")
    assert (run.status, run.out, Path("r.MPE").read_text()) == (1, "", "MPE\n1 0\n")
    assert "pigeons.uai: no feasible assignment was found" in run.err
