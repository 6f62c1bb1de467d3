import json
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from detens_pgm.evaluation.coco import write_coco_labels, write_coco_results
from detens_pgm.evaluation.detection import evaluate
from detens_pgm.evaluation.mistakes import worst_false_positives, worst_misses
from detens_pgm.formats.labels import read_labels
from detens_pgm.plotting.curves import plot_curves
from detens_pgm.plotting.figures import save_figure
from detens_pgm.plotting.mistakes import plot_mistakes

BOX = [20, 30, 80, 80]
POINTS = {"top": [60, 30], "foot": [60, 110], "side": [20, 70]}
FAR = [120, 0, 70, 70]


@pytest.fixture
def labels(tmp_path):
    """Four images, told apart by their shade. The last has no object, and an ignored area."""
    lines = []
    for shade in range(4):
        Image.new("L", (200, 150), shade).save(tmp_path / (name := f"$_{shade}^$.png"))
        target = {"box": BOX, "points": POINTS, "masked": shade == 0}
        objects, ignore = ([target], []) if shade < 3 else ([], [BOX])
        lines.append(json.dumps({"file": name, "objects": objects, "ignore": ignore}))
    (tmp_path / "labels.jsonl").write_text("\n".join(lines))
    return read_labels(tmp_path)


def flawed(image):
    """In order of score: excused, hit, false (a duplicate), hit, false. Image 2 is missed."""
    rows = [[[*BOX, 9], [*BOX, 7]], [[*BOX, 5], [*FAR, 1]], [], [[*BOX, 10]]]
    return np.array(rows[image[0, 0, 0]])


def perfect(image):
    parts = {n: SimpleNamespace(x=x, y=y, visible=True) for n, (x, y) in sorted(POINTS.items())}
    return [SimpleNamespace(box=BOX, score=np.inf, parts=parts)] * int(image[0, 0, 0] < 3)


@pytest.mark.parametrize("jobs", [1, 2])
def test_the_figures_are_those_worked_by_hand(labels, jobs):
    result = evaluate(flawed, labels.source, jobs=jobs)
    assert result.recall == pytest.approx(1 / 3)
    assert result.average_precision == pytest.approx((1 + 2 / 3) / 3)
    assert result.curves.recall(0.25) == pytest.approx(2 / 3)
    assert result.curves.at(7) == pytest.approx((1 / 3, 1 / 4))
    assert repr(result) == "Evaluation(recall=0.333, average_precision=0.556, objects=3, images=4)"


def test_tied_scores_stand_or_fall_together(labels):
    assert evaluate(lambda _: [[*BOX, 1], [*FAR, 1]], labels).recall == 0


def test_only_objects_with_the_attribute_and_the_size_count(labels):
    assert evaluate(flawed, labels, only="masked").recall == 1
    with pytest.raises(ValueError, match=r"labels.jsonl: has no object of at least 81 px"):
        evaluate(flawed, labels, min_size=81)


def test_the_detector_sees_the_occluders_that_the_result_shows(labels):
    seen = []
    result = evaluate(lambda image: seen.append(image) or [], labels, occlude="left", seed=4)
    assert seen[0][30:110, 20:60].std() > 10
    assert not seen[0][:, 61:].any()
    assert np.array_equal(seen[0], result.picture(labels.images[0]))


@pytest.mark.parametrize("rows", [[BOX] * 5, [[*BOX, np.nan]], [[0, 0, -1, 5, 1]]])
def test_malformed_detections_are_refused(labels, rows):
    with pytest.raises(ValueError, match="png: a detection"):
        evaluate(lambda _: rows, labels)


def test_a_bad_image_is_raised_or_handed_over(labels):
    labels.images[2].path.write_text("spoilt since the labels were read")
    with pytest.raises(ValueError, match="not an image"):
        evaluate(flawed, labels)
    errors = []
    assert evaluate(flawed, labels, on_error=errors.append).curves.images == 3
    assert len(errors) == 1


def test_mistakes_come_worst_first(labels):
    result = evaluate(flawed, labels)
    assert [(m.image.id, m.score) for m in worst_misses(result, 9)] == [(3, -np.inf), (2, 5)]
    assert [(m.image.id, m.score) for m in worst_false_positives(result, 1)] == [(1, 7)]


@pytest.mark.parametrize(("detect", "tiles"), [(flawed, 4), (perfect, 0), (lambda _: [], 3)])
def test_plots_show_the_results_and_keep_names_as_text(labels, tmp_path, detect, tiles):
    result = evaluate(detect, labels)
    sheet, curves = plot_mistakes(result), plot_curves({"_$^$": result.curves})
    assert sum(len(axes.images) for axes in sheet.axes) == tiles
    assert curves.axes[0].lines[0].get_ydata()[-1] == result.curves.recall(np.inf)
    assert f"{result.average_precision:.3f}" in curves.axes[1].get_legend().texts[0].get_text()
    save_figure(sheet, tmp_path / "sheet.png")
    save_figure(curves, tmp_path / "curves.svg")


@pytest.mark.parametrize("kind", ["bbox", "keypoints"])
@pytest.mark.parametrize(("detect", "precision"), [(perfect, 1), (lambda _: [], 0)])
def test_pycocotools_scores_the_results(labels, tmp_path, kind, detect, precision):
    coco = pytest.importorskip("pycocotools.coco")
    cocoeval = pytest.importorskip("pycocotools.cocoeval")
    write_coco_labels(tmp_path / "truth.json", labels)
    write_coco_results(tmp_path / "results.json", evaluate(detect, labels))
    truth = coco.COCO(tmp_path / "truth.json")
    scoring = cocoeval.COCOeval(truth, truth.loadRes(str(tmp_path / "results.json")), kind)
    scoring.params.kpt_oks_sigmas = np.full(len(POINTS), 0.05)
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    assert scoring.stats[0] == pytest.approx(precision)


def test_labels_written_as_coco_read_back(labels, tmp_path):
    write_coco_labels(tmp_path / "truth.json", labels)
    again = read_labels(tmp_path / "truth.json")
    assert again.point_names == tuple(POINTS)
    assert again.images[0].objects[0].points.tolist() == list(POINTS.values())
    assert again.images[3].ignore.tolist() == [BOX]


def relabel_masked(labels, values):
    lines = [json.loads(line) for line in labels.source.read_text().splitlines()]
    for line, value in zip(lines, values, strict=False):
        line["objects"][0]["masked"] = value
    labels.source.write_text("\n".join(map(json.dumps, lines)))
    return labels.source


@pytest.mark.parametrize(
    "values", [("yes", "no", "No "), ("TRUE", "false", ""), ("1", "0", None), (1, 0.0, np.nan)]
)
def test_only_counts_the_objects_whose_attribute_is_true(labels, values):
    result = evaluate(flawed, relabel_masked(labels, values), only="masked")
    assert [matches.wanted for matches in result.matches] == [(0,), (), (), ()]


@pytest.mark.parametrize("value", ["partly", -1, 0.3])
def test_only_refuses_an_attribute_that_is_not_a_boolean(labels, value):
    with pytest.raises(
        ValueError, match=f"labels.jsonl: line 2: 'masked' must be .* got .?{value}"
    ):
        evaluate(flawed, relabel_masked(labels, [True, value]), only="masked")


def test_a_batch_of_detection_tables_is_not_flattened(labels):
    with pytest.raises(ValueError, match=r"got shape \(2, 3, 5\)"):
        evaluate(lambda image: np.ones((2, 3, 5)), labels)
