"""`--resume` skips only what was computed from the same input with the same options."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from detens_pgm import Detector
from detens_pgm.demo import PHOTO
from detens_pgm.evaluation.compare_results import Comparison

DETECT = "detect", "--resume", "../results.jsonl"
COMPARE = "compare", "--backends", "brute-force", "--json", "--resume", "../results.jsonl"
# Lines as they were written before results had a provenance.
DETECT_LINE = (
    '{"file":"a.jpg","width":512,"height":512,"objects":[{"box":[177.42,86.54,92.44,91.23],'
    '"score":217.86,"angle":4.5,"parts":{"chin":{"x":221.6,"y":176.2,"visible":true}}}]}\n'
)
COMPARE_LINES = (
    '{"instance":"a.uai","backend":"brute-force","status":"optimal","score":-0.5,"bound":-0.5,'
    '"gap":0.0,"seconds":0.25,"compile_seconds":0.75,"peak_mb":1.5,"note":""}\n'
    '{"instance":"x.uai","backend":"brute-force","status":"infeasible","score":null,"bound":null,'
    '"gap":null,"seconds":0.25,"compile_seconds":0.75,"peak_mb":1.5,"note":""}\n'
)


@pytest.fixture(autouse=True)
def results(tmp_path, monkeypatch):
    """The resume file, beside two directories whose files differ under the same names."""
    for name, probability in ("one", 0.25), ("two", 0.5):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.uai").write_text(f"MARKOV 1 2 1 1 0 2 {probability} 0.75")
    shutil.copy(PHOTO, tmp_path / "one/a.jpg")
    Image.new("L", (512, 512)).save(tmp_path / "two/a.jpg")
    monkeypatch.chdir(tmp_path / "one")
    return tmp_path / "results.jsonl"


def count_objects(results):
    return [len(json.loads(line)["objects"]) for line in results.read_text().splitlines()]


def test_another_image_with_the_same_relative_path_is_detected(detens, results, monkeypatch):
    detens(*DETECT, "a.jpg")
    monkeypatch.chdir("../two")
    assert detens(*DETECT, "a.jpg", "../one/a.jpg").status == 0
    assert count_objects(results) == [1, 0]


def test_a_changed_image_is_detected_again(detens, results):
    detens(*DETECT, "a.jpg")
    shutil.copy("../two/a.jpg", "a.jpg")
    detens(*DETECT, "a.jpg")
    assert count_objects(results) == [1, 0]


def test_a_moved_directory_is_resumed(detens, results, monkeypatch):
    detens(*DETECT, "a.jpg")
    monkeypatch.chdir(shutil.copytree(".", "../moved"))
    assert (detens(*DETECT, "a.jpg").status, count_objects(results)) == (0, [1])


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("--threshold", "-inf"),
        ("--min-size", 80),
        ("--rotations", 2),
        ("--rule", "soft"),
        ("--backend", "max-product"),
        ("--model", "other.npz"),
        ("--candidates", "parts.csv"),
    ],
)
def test_detect_refuses_other_options(detens, results, option, value):
    replace(face := Detector.load("face"), ensemble=face.ensemble.binary()).save("other.npz")
    Path("parts.csv").write_text("file,part,x,y,scale\na.jpg,chin,9,9,20\n")
    detens(*DETECT, "a.jpg")
    expected = results.read_bytes()
    run = detens(*DETECT, "a.jpg", f"{option}={value}")
    assert (run.status, results.read_bytes()) == (2, expected)
    assert f"results.jsonl: holds results for {option} " in run.err


def test_detect_refuses_another_method(detens, results):
    assert detens(*DETECT, "a.jpg", "--method", "agreement").status == 0
    run = detens(*DETECT, "../two")
    assert (run.status, len(count_objects(results))) == (2, 1)
    assert "holds results for --method agreement" in run.err


def test_explicit_defaults_are_the_same_options(detens, results):
    detens(*DETECT, "a.jpg")
    run = detens(*DETECT, "a.jpg", "--min-size", 64, "--rotations", 1, "--backend", "exact")
    assert (run.status, count_objects(results)) == (0, [1])


def test_detect_resumes_a_file_without_provenance(detens, results):
    results.write_text(DETECT_LINE)
    for _ in range(2):
        assert detens(*DETECT, "a.jpg", "../two").status == 0
    assert results.read_text().startswith(DETECT_LINE)
    assert count_objects(results) == [1, 0]


def test_a_line_without_provenance_must_match_the_image_size(detens, results):
    results.write_text(DETECT_LINE)
    Image.new("L", (100, 100)).save("a.jpg")
    detens(*DETECT, "a.jpg")
    assert count_objects(results) == [1, 0]


def test_compare_identifies_an_instance_by_its_content(detens, results, monkeypatch):
    detens(*COMPARE, "a.uai")
    expected = results.read_bytes()
    monkeypatch.chdir("../two")
    run = detens(*COMPARE, "../one/a.uai")
    assert (run.status, run.out) == (0, "")
    run = detens(*COMPARE, "a.uai")
    assert (run.status, results.read_bytes()) == (2, expected)
    assert "whose content differed" in run.err


def test_compare_refuses_changed_evidence(detens):
    Path("a.uai.evid").write_text("1 0 0")
    assert detens(*COMPARE, "a.uai").status == 0
    Path("a.uai.evid").write_text("1 0 1")
    assert "whose content differed" in detens(*COMPARE, "a.uai").err


def test_compare_refuses_other_options(detens, results):
    detens(*COMPARE, "--scenes", 1, "--candidates", 3)
    expected = results.read_bytes()
    for option in "--time-limit=1", "--memory-limit=500", "--no-evidence":
        run = detens(*COMPARE, "a.uai", option)
        assert (run.status, results.read_bytes()) == (2, expected)
        assert "give the same options" in run.err


def test_a_comparison_without_provenance_opens_whole_and_resumes(detens, results):
    results.write_text(COMPARE_LINES)
    Comparison.load_json(results).save_json("copy.jsonl")
    assert Path("copy.jsonl").read_text() == COMPARE_LINES
    run = detens(*COMPARE, "a.uai", "../two/a.uai")
    assert (run.status, json.loads(run.out)["instance"]) == (0, str(Path("../two/a.uai")))
    assert results.read_text().startswith(COMPARE_LINES)
    assert len(Comparison.load_json(results).results) == 3
