import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from detens_pgm.formats.files import FileError
from detens_pgm.formats.labels import read_labels
from tests.formats.assertions import allow_file_error

WIDTH, HEIGHT, COUNT = 123, 77, 11  # Eleven points, so that "10" sorts before "2" as text.


def random_points(seed):
    points = np.random.default_rng(seed).uniform(-9, [WIDTH + 9, HEIGHT + 9], (COUNT, 2)).round(1)
    points[seed] = np.nan
    return points


SCENE = {"c.png": [random_points(0), random_points(2)], "a b.png": [random_points(1)], "b.png": []}


def box(points):
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    return [*low.tolist(), *(high - low).round(1).tolist()]


def flagged(points):
    return np.c_[np.nan_to_num(points), 2 * ~np.isnan(points[:, 0])]


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


def json_lines(folder):
    records = [
        {"file": f"images\\{name}", "objects": [{"points": p.tolist()} for p in objects]}
        for name, objects in SCENE.items()
    ]
    return save(folder / "labels.jsonl", "\n".join(map(json.dumps, records)))


def coco(folder):
    ids = dict(zip(SCENE, [40, 0, 7], strict=True))
    images = [{"id": i, "file_name": n, "width": WIDTH, "height": HEIGHT} for n, i in ids.items()]
    pairs = [(ids[name], points) for name, objects in SCENE.items() for points in objects]
    annotations = [
        {"id": n, "image_id": i, "category_id": 9, "bbox": box(p), "iscrowd": 0}
        | {"keypoints": flagged(p).ravel().tolist()}
        for n, (i, p) in enumerate(pairs)
    ]
    annotations.append({"id": 9, "image_id": 7, "category_id": 2, "bbox": [1, 2, 3, 4]})
    categories = [{"id": 2, "name": "cup"}, {"id": 9, "name": "kite"}]
    content = {"images": images, "annotations": annotations, "categories": categories}
    return save(folder / "annotations/keypoints_train.json", json.dumps(content))


def dlib(folder):
    if (rotated := folder / "images/c.png").exists():  # dlib ignores EXIF, so store it upright.
        Image.new("L", (WIDTH, HEIGHT)).save(rotated)
    text = "<?xml version='1.0'?>\n<dataset><images>"
    for name, objects in SCENE.items():
        text += f"<image file='C:\\Users\\me\\images\\{name}'>"
        for points in objects:
            text += "<box left='{}' top='{}' width='{}' height='{}'>".format(*box(points))
            for n in sorted(np.flatnonzero(~np.isnan(points[:, 0])), key=str):
                text += f"<part name='{n}' x='{points[n, 0]}' y='{points[n, 1]}'/>\n"
            text += "</box>"
        text += "</image>"
    return save(folder / "labels.xml", text + "</images></dataset>")


def pts(folder):
    for name, objects in SCENE.items():
        for number, points in enumerate(objects):
            rows = "\n".join(f"{x:.3f} {y:.3f}" for x, y in np.nan_to_num(points + 1, nan=-1))
            stem = name.removesuffix(".png") + (f"_{number}" if number else "")
            save(folder / f"images/{stem}.pts", f"version: 1\nn_points:  {COUNT}\n{{\n{rows}\n}}")
    return folder / "images"


def yolo(folder, width=3):
    for name, objects in SCENE.items():
        lines = []
        for points in objects:
            x, y, w, h = np.divide(box(points), [WIDTH, HEIGHT] * 2)
            values = (flagged(points) / [WIDTH, HEIGHT, 1])[:, :width].ravel()
            lines.append("0 " + " ".join(f"{v:.6f}" for v in [x + w / 2, y + h / 2, w, h, *values]))
        if lines:
            save(folder / "labels" / name.replace(".png", ".txt"), "\n".join(lines))
    settings = f"path: ../elsewhere\ntrain: images\nkpt_shape: [{COUNT}, {width}]\nnames: [kite]\n"
    return save(folder / "data.yaml", settings)


def yolo_pairs(folder):
    return yolo(folder, 2)


def yolo_bare(folder):
    yolo(folder).unlink()
    return folder


def yolo_bare_pairs(folder):
    yolo(folder, 2).unlink()
    return folder / "labels"


FORMATS = [json_lines, coco, dlib, pts, yolo, yolo_pairs, yolo_bare, yolo_bare_pairs]


@pytest.fixture
def folder(tmp_path):
    """The images, of which one is stored on its side with an EXIF tag to turn it."""
    (root := tmp_path / "set [1]" / "images").mkdir(parents=True)
    for name in SCENE:
        Image.new("L", (WIDTH, HEIGHT)).save(root / name)
    (exif := Image.Exif())[0x0112] = 6
    Image.new("L", (HEIGHT, WIDTH)).save(root / "c.png", exif=exif)
    return root.parent


def label_files(folder):
    return sorted(f for f in folder.rglob("*.*") if f.suffix != ".png")


def edit(path, old, new):
    assert old in path.read_text()
    return save(path, path.read_text().replace(old, new, 1))


def assert_is_the_scene(labels):
    assert labels.point_names == tuple(map(str, range(COUNT)))
    assert [image.path.name for image in labels.images] == sorted(SCENE)
    for image in labels.images:
        assert (image.width, image.height, image.ignore.shape) == (WIDTH, HEIGHT, (0, 4))
        for found, points in zip(image.objects, SCENE[image.path.name], strict=True):
            assert np.array_equal(found.points, points, equal_nan=True)
            assert found.box.tolist() == box(points)
            inside = [0 <= x <= WIDTH and 0 <= y <= HEIGHT for x, y in points]
            assert found.visible.tolist() == inside


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("write", FORMATS)
def test_the_same_labels_in_every_format_are_equal(folder, write, windows):
    path = write(folder)
    for file in label_files(folder) if windows else ():
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n") + b"\r\n\r\n")
    assert_is_the_scene(read_labels(path))


@pytest.mark.parametrize("write", [json_lines, coco, dlib, pts, yolo])
def test_a_data_set_is_read_from_its_folder_or_from_inside_it(folder, write, monkeypatch):
    path = write(folder)
    assert_is_the_scene(read_labels(folder))
    monkeypatch.chdir(path.parent)
    assert_is_the_scene(read_labels(path.name))


@pytest.mark.parametrize("write", FORMATS)
def test_the_images_may_be_elsewhere(folder, write, tmp_path):
    path = write(folder)
    (tmp_path / "moved").mkdir()
    for name in SCENE:
        shutil.move(folder / "images" / name, tmp_path / "moved")
    assert_is_the_scene(read_labels(path, images=tmp_path / "moved"))


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (json_lines, r"labels.jsonl: line 1: the image images/c.png is missing"),
        (coco, r"keypoints_train.json: image id 40: the image c.png is missing"),
        (dlib, r"labels.xml: image 1: the image .*c.png is missing"),
        (pts, r"c.pts: its image is missing"),
        (yolo, r"c.txt: its image is missing"),
    ],
)
def test_a_missing_image_is_named_with_its_record(folder, write, message):
    (folder / "images/c.png").unlink()
    with pytest.raises(FileError, match=message):
        read_labels(write(folder))


@pytest.mark.parametrize("write", FORMATS)
def test_an_unreadable_image_is_found_at_once(folder, write):
    (folder / "images/b.png").write_text("no picture")
    with pytest.raises(FileError, match=r"b\.png: not an image"):
        read_labels(write(folder))


@pytest.mark.parametrize(
    ("write", "file", "old", "new", "message"),
    [
        (json_lines, "", "[NaN, NaN], ", "", "line 1: objects have both 10 and 11 points"),
        (json_lines, "", '{"points"', '{"box": [0, 0, -5, 5], "points"', "line 1: object 1: a box"),
        (json_lines, "", "[NaN, NaN]", "[1, 1, 7]", "visibility must be"),
        (json_lines, "", "[NaN, NaN]", "[1, Infinity]", "not a number between"),
        (json_lines, "", '"file"', "file", "line 1: not JSON at column 2"),
        (coco, "", '123, "height": 77', '77, "height": 123', "123x77 as shown .* at 77x123"),
        (coco, "", '"image_id": 40', '"image_id": 41', "annotation id 0: no image has the id 41"),
        (coco, "", '"id": 7', '"id": 40', "two images have the id 40"),
        (coco, "", "[0.0, 0.0, 0.0, ", "[", "annotation id 0: 11 keypoints take 33 numbers"),
        (coco, "", '"images"', '"pictures"', "not COCO keypoints"),
        (dlib, "", " top=", " up=", "image 1: a <box> has no 'top'"),
        (dlib, "", "name='10'", "name='01'", "two parts named '1'"),
        (dlib, "", "</dataset>", "", "not XML"),
        (pts, "images/c.pts", "11", "12", "n_points is 12, but 11"),
        (pts, "images/c.pts", "-1.000 -1.000", "x", "line 4: 'x' is not an x and a y"),
        (pts, "images/c.pts", "}", "", "cut short"),
        (yolo, "labels/c.txt", " 0.000000", "", "line 1: has 37 numbers, but 11 points take 38"),
        (yolo, "labels/c.txt", "0 0.", "0 90.", "line 1: .*not pixels"),
        (yolo, "", "names", "flip_idx: [1, 1]\nnames", "flip_idx must pair up"),
    ],
)
def test_a_fault_names_the_file_the_record_and_the_cause(folder, write, file, old, new, message):
    path = write(folder)
    faulty = edit(folder / file if file else path, old, new)
    with pytest.raises(FileError, match=f"{faulty.name}: .*{message}"):
        read_labels(path)


def test_json_lines_keep_names_flags_attributes_and_ignored_boxes(folder):
    points = {"left_ear": [1, 2, 1], "nose": None, "right_ear": [5, 6]}
    lines = [
        {"file": "b.png", "objects": [{"points": points, "masked": True}]},
        {"file": "b.png", "objects": [{"box": [-4, 0, 500, 9]}], "ignore": [[1, 2, 3, 4]]},
    ]
    labels = read_labels(save(folder / "x.jsonl", "\n".join(map(json.dumps, lines))))
    (image,) = labels.images
    assert (labels.point_names, labels.mirror) == (tuple(points), (2, 1, 0))
    assert image.objects[0].labelled.tolist() == [True, False, True]
    assert image.objects[0].visible.tolist() == [False, False, True]
    assert image.objects[0].attributes == {"masked": True}
    assert image.objects[1].box.tolist() == [-4, 0, 500, 9]
    assert np.isnan(image.objects[1].points).all()
    assert image.ignore.tolist() == [[1, 2, 3, 4]]


def test_coco_keeps_its_ids_and_ignores_crowds(folder):
    labels = read_labels(edit(coco(folder), '"iscrowd": 0', '"iscrowd": 1.0'))
    assert (labels.category_id, [image.id for image in labels.images]) == (9, [0, 7, 40])
    assert labels.images[2].ignore.tolist() == [box(SCENE["c.png"][0])]
    assert len(labels.images[2].objects) == 1


def test_an_object_whose_keypoints_are_all_invisible_keeps_its_box(folder):
    content = json.loads((path := coco(folder)).read_text())
    for annotation, flag in zip(content["annotations"], [0, 1], strict=False):
        annotation["keypoints"][2::3] = [flag] * COUNT
    unlabelled, hidden = read_labels(save(path, json.dumps(content))).images[2].objects
    assert (unlabelled.labelled.sum(), hidden.labelled.sum()) == (0, COUNT)
    assert not (unlabelled.visible | hidden.visible).any()
    assert unlabelled.box.tolist() == box(SCENE["c.png"][0])


def test_one_of_several_categories_must_be_chosen(folder):
    path = edit(coco(folder), "[1, 2, 3, 4]", '[1, 2, 3, 4], "keypoints": [1, 2, 2]')
    with pytest.raises(FileError, match=r"--category from: kite \(9\), cup \(2\)"):
        read_labels(path)
    assert_is_the_scene(read_labels(path, category="Kite"))
    assert [len(image.objects) for image in read_labels(path, category=2).images] == [0, 1, 0]
    with pytest.raises(FileError, match="no category is 'dog'"):
        read_labels(path, category="dog")


def test_yolo_gives_its_classes_splits_names_and_mirror(folder):
    names, flip = list("abcdefghijk"), [1, 0, *range(2, COUNT)]
    extra = f"val: val.txt\nflip_idx: {flip}\nkpt_names: {{0: {names}}}\nnames"
    path = edit(yolo(folder), "names", extra)
    save(folder / "val.txt", "./images/c.png\n")
    save(folder / "labels/b.txt", "3 0.5 0.5 0.1 0.1")
    labels = read_labels(path, split="val")
    assert [image.name for image in labels.images] == ["images/c.png"]
    assert (labels.point_names, labels.mirror) == (tuple(names), tuple(flip))
    assert [len(image.objects) for image in read_labels(path, category=3).images] == [0, 1, 0]


def test_dlib_ignores_marked_boxes(folder):
    labels = read_labels(edit(dlib(folder), "<box ", "<box ignore='1' "))
    assert labels.images[2].ignore.tolist() == [box(SCENE["c.png"][0])]


@pytest.mark.parametrize(
    ("names", "mirror"),
    [
        (["eyeLeft", "eyeRight", "L_ear", "R_ear", "tail"], (1, 0, 3, 2, 4)),
        (["left_eye", "right_eye", "left_ear"], None),
        (["head", "tail"], None),
    ],
)
def test_names_give_a_mirror_only_if_every_side_has_its_twin(folder, names, mirror):
    line = {"file": "b.png", "objects": [{"points": {name: [1, 1] for name in names}}]}
    assert read_labels(save(folder / "x.jsonl", json.dumps(line))).mirror == mirror


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [("x.jsonl", "", "no images"), ("x.csv", "", "not a label"), ("x.yaml", "[" * 9999, "deeply")],
    ids=["empty", "unknown", "nested"],
)
def test_what_is_not_labels_is_refused(folder, name, text, message):
    with pytest.raises(FileError, match=f"{name}: .*{message}"):
        read_labels(save(folder / name, text))


junk = st.sampled_from([*"-.,:[]{}<>'\"\\/ \n0", "", "null", "nan", "1e999", "9" * 400, "[]", "²"])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("write", [json_lines, coco, dlib, pts, yolo, yolo_bare])
@given(data=st.data())
def test_damage_gives_sound_labels_or_a_file_error(folder, write, data):
    path = write(folder)
    file = data.draw(st.sampled_from(label_files(folder)))
    text = file.read_text()
    at = data.draw(st.integers(0, len(text)))
    save(file, text[:at] + data.draw(junk) + text[at + data.draw(st.integers(0, 9)) :])
    with allow_file_error(folder):
        labels = read_labels(path)
        for found in (found for image in labels.images for found in image.objects):
            assert found.points.shape == (len(labels.point_names), 2)
            assert np.isfinite([*found.box, *found.points[found.visible].ravel()]).all()
