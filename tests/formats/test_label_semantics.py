"""Label files that parse in more than one way must give the intended objects, or an error."""

import json

import numpy as np
import pytest
from PIL import Image

from detens_pgm.formats.files import FileError
from detens_pgm.formats.images import read_image
from detens_pgm.formats.labels import read_labels
from detens_pgm.formats.labels.duplicates import merge_label_sets

YOLO_LINE = "0 0.5 0.5 0.5 0.5 0.1 0.2 2 0.3 0.4 2\n"
PTS = "version: 1\nn_points: 2\n{\n5 6\n20 21\n}\n"
DLIB = "<?xml version='1.0' encoding='ISO-8859-1'?>\n<dataset><images>{}</images></dataset>"
DLIB_BOX = "<box left='4' top='5' width='15' height='15'><part name='0' x='4' y='5'/></box>"
OBJECT = {"box": [4, 5, 15, 15], "points": [[4, 5], [19, 20]]}
ANNOTATION = {"image_id": 1, "bbox": [4, 5, 15, 15], "keypoints": [4, 5, 2, 19, 20, 2]}


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


def write_image(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (40, 30)).save(path)


def write_yolo_splits(root, layout, names):
    """Write one labelled image for each split, named after it."""
    for name in names:
        write_image(root / layout.format(kind="images", split=name) / f"{name}.png")
        write_text(root / layout.format(kind="labels", split=name) / f"{name}.txt", YOLO_LINE)


def format_json_lines(*object_lists, **fields):
    return "\n".join(json.dumps({"file": "a.png", "objects": o} | fields) for o in object_lists)


def format_coco(*annotations, **fields):
    images = [{"id": 1, "file_name": "a.png"}]
    return json.dumps({"images": images, "annotations": annotations} | fields)


def read_stems(path, **options):
    return [image.path.stem for image in read_labels(path, **options).images]


@pytest.mark.parametrize("key", ["val", "validation", "valid", "Validation", "test"])
def test_yolo_evaluation_reads_the_held_out_split_under_any_name(tmp_path, key):
    write_yolo_splits(tmp_path, "{kind}/{split}", ["a", "b"])
    path = write_text(tmp_path / "data.yaml", f"train: images/a\n{key}: images/b\n")
    assert (read_stems(path), read_stems(path, split="val")) == (["a"], ["b"])


@pytest.mark.parametrize(
    ("config", "split", "message"),
    [
        ("test: images/a", "train", "has no train split, only test"),
        ("train:\nval: images/a", "train", "has no train split, only val"),
        ("train: images/a\nholdout: images/b", "val", "has no val or test split, only train"),
        ("val: images/a\nvalidation: images/b", "val", "val and validation name the same split"),
    ],
)
def test_yolo_never_substitutes_another_split(tmp_path, config, split, message):
    write_yolo_splits(tmp_path, "{kind}/{split}", ["a", "b"])
    with pytest.raises(FileError, match=f"data.yaml: {message}"):
        read_labels(write_text(tmp_path / "data.yaml", config), split=split)
    assert read_stems(tmp_path / "images/a", split=split) == ["a"]


@pytest.mark.parametrize(
    ("layout", "subdirectory"),
    [("{kind}/{split}", name) for name in ("", "images", "labels")] + [("{split}/{kind}", "")],
)
@pytest.mark.parametrize("names", [("train", "valid", "test"), ("train2017", "val2017", "Test")])
def test_a_yolo_directory_gives_one_split(tmp_path, layout, subdirectory, names):
    write_yolo_splits(tmp_path, layout, names)
    for split, name in zip(["train", "val", "test"], names, strict=True):
        assert read_stems(tmp_path / subdirectory, split=split) == [name]


def test_a_yolo_directory_is_split_by_its_list_files(tmp_path):
    write_yolo_splits(tmp_path, "{kind}", ["a", "b"])
    write_text(tmp_path / "train.txt", "./images/a.png\n")
    write_text(tmp_path / "val.txt", "./images/b.png\n")
    assert (read_stems(tmp_path), read_stems(tmp_path, split="val")) == (["a"], ["b"])


def test_a_label_file_named_like_a_split_is_no_list_file(tmp_path):
    write_yolo_splits(tmp_path, ".", ["a", "test"])
    assert read_stems(tmp_path) == ["a", "test"]


def test_a_pts_directory_gives_one_split(tmp_path):
    for name in "trainset/a", "testset/b":
        write_image(tmp_path / f"{name}.png")
        write_text(tmp_path / f"{name}.pts", PTS)
    assert (read_stems(tmp_path), read_stems(tmp_path, split="val")) == (["a"], ["b"])
    write_image(tmp_path / "extra/c.png")
    with pytest.raises(FileError, match=r"c\.png is in no split, but other files are in trainset"):
        read_labels(tmp_path)


@pytest.mark.parametrize("key", ["0", "'0'", "kite"])
def test_yolo_keypoint_names_are_found_under_any_class_key(tmp_path, key):
    write_yolo_splits(tmp_path, "{kind}", ["a"])
    config = f"train: images\nnames: {{'0': kite}}\nkpt_names: {{{key}: [nose, tail]}}"
    assert read_labels(write_text(tmp_path / "data.yaml", config)).point_names == ("nose", "tail")


@pytest.mark.parametrize("prefix", ["", "./", "data/", "/content/set/", "C:\\set\\"])
@pytest.mark.parametrize("moved", [False, True])
def test_yolo_list_files_are_read_with_any_prefix(tmp_path, prefix, moved):
    write_yolo_splits(tmp_path, "{kind}/{split}", ["train"])
    write_text(tmp_path / "train.txt", f"{prefix}images/train/train.png\n")
    path = write_text(tmp_path / "data.yaml", "path: .\ntrain: train.txt\nkpt_shape: [2, 3]")
    images = (tmp_path / "images/train").rename(tmp_path / "photos") if moved else None
    (image,) = read_labels(path, images=images).images
    assert [target.points.tolist() for target in image.objects] == [[[4, 6], [12, 12]]]


def test_listed_yolo_images_with_one_file_name_stay_distinct_when_moved(tmp_path):
    for camera in "cam1", "cam2":
        write_image(tmp_path / f"moved/{camera}/0.png")
        write_text(tmp_path / f"labels/{camera}/0.txt", YOLO_LINE)
    write_text(tmp_path / "train.txt", "images/cam1/0.png\nimages/cam2/0.png")
    path = write_text(tmp_path / "data.yaml", "train: train.txt")
    labels = read_labels(path, images=tmp_path / "moved")
    assert [image.name for image in labels.images] == ["cam1/0.png", "cam2/0.png"]
    with pytest.raises(FileError, match=r"cam1.0.png and .*cam2.0.png both lead to"):
        read_labels(path, images=tmp_path / "moved/cam1")


def test_a_yolo_point_at_minus_one_is_unlabelled(tmp_path):
    write_image(tmp_path / "a.png")
    write_text(tmp_path / "a.txt", "0 0.5 0.5 0.5 0.5 -1 -1 0.3 0.4")
    assert read_labels(tmp_path).images[0].objects[0].labelled.tolist() == [False, True]


@pytest.mark.parametrize("size", ["", "width='40' height='30'"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_dlib_labels_follow_their_pixels_through_exif_rotation(tmp_path, orientation, size):
    stored = np.zeros((30, 40), np.uint8)
    stored[5:12, 4:19], stored[6, 8], stored[20:23, 1:3] = 100, 200, 50
    (exif := Image.Exif())[0x0112] = orientation
    Image.fromarray(stored).save(tmp_path / "a.png", exif=exif)
    boxes = (
        "<box left='4' top='5' width='15' height='7'><part name='0' x='8' y='6'/></box>"
        "<box left='1' top='20' width='2' height='3' ignore='1'/>"
    )
    text = DLIB.format(f"<image file='a.png' {size}>{boxes}</image>")
    (image,) = read_labels(write_text(tmp_path / "a.xml", text)).images
    shown = read_image(tmp_path / "a.png")
    assert image.objects[0].points.tolist() == np.argwhere(shown.T == 200).tolist()
    for box, value in (image.objects[0].box, 100), (image.ignore[0], 50):
        pixels = np.argwhere(value == shown.T)
        assert box.tolist() == [*pixels.min(0), *np.ptp(pixels, 0) + 1]


def test_dlib_labels_that_declare_the_rotated_size_are_not_rotated_again(tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    Image.new("L", (40, 30)).save(tmp_path / "a.jpg", exif=exif)
    text = DLIB.format(f"<image file='a.jpg' width='30' height='40'>{DLIB_BOX}</image>")
    (image,) = read_labels(write_text(tmp_path / "a.xml", text)).images
    assert image.objects[0].box.tolist() == [4, 5, 15, 15]


@pytest.mark.parametrize("encoding", ["utf-8", "iso-8859-1"])
def test_dlib_names_may_have_accents(tmp_path, encoding):
    write_image(tmp_path / "café.bmp")
    box = DLIB_BOX.replace("<part name='0'", "<label>bébé</label><part name='voilà'")
    text = DLIB.format(f"<image file='café.bmp'>{box}</image>")
    (tmp_path / "a.xml").write_bytes(text.encode(encoding))
    labels = read_labels(tmp_path / "a.xml", category="bébé")
    assert (labels.images[0].name, labels.point_names) == ("café.bmp", ("voilà",))


EMPTY_ANNOTATION = {"image_id": 1, "bbox": [0, 0, 0, 0], "keypoints": [0] * 6}
DLIB_IMAGE = f"<image file='a.png'>{DLIB_BOX}</image>"
DLIB_EMPTY_IMAGE = "<image file='a.png'><box left='0' top='0' width='0' height='0'/></image>"


@pytest.mark.parametrize(
    "files",
    [
        {"a.json": format_coco(ANNOTATION, EMPTY_ANNOTATION)},
        {"a.json": format_coco(ANNOTATION, EMPTY_ANNOTATION | {"bbox": []})},
        {"a.json": format_coco(ANNOTATION, EMPTY_ANNOTATION | {"bbox": [3, 3, 0, 9]})},
        {"a.jsonl": format_json_lines([OBJECT, {"box": [0, 0, 0, 0], "points": [None, None]}])},
        {"a.xml": DLIB.format(DLIB_IMAGE + DLIB_EMPTY_IMAGE)},
        {"a.txt": YOLO_LINE + "0 " * 11},
    ],
)
def test_an_empty_box_with_no_labelled_point_is_no_object(tmp_path, files):
    write_image(tmp_path / "a.png")
    for name, text in files.items():
        write_text(tmp_path / name, text)
    (target,) = read_labels(tmp_path).images[0].objects
    assert target.labelled.all()


@pytest.mark.parametrize(
    "files",
    [
        {"a.jsonl": format_json_lines([OBJECT], [OBJECT])},
        {"a.jsonl": format_json_lines([OBJECT, OBJECT])},
        {"a.json": format_coco(ANNOTATION | {"id": 1}, ANNOTATION | {"id": 2})},
        {"a.xml": DLIB.format(2 * DLIB_IMAGE)},
        {"a.txt": 2 * YOLO_LINE},
        {"a.txt": YOLO_LINE, "train.txt": "a.png\na.png", "data.yaml": "train: train.txt"},
        {"a.pts": PTS, "a_1.pts": PTS},
    ],
)
def test_a_repeated_object_counts_once(tmp_path, files):
    write_image(tmp_path / "a.png")
    for name, text in files.items():
        write_text(tmp_path / name, text)
    assert [len(image.objects) for image in read_labels(tmp_path).images] == [1]


@pytest.mark.parametrize("prefix", ["{root}/", "../{root.name}/"])
def test_an_image_under_two_names_is_not_counted_twice(tmp_path, monkeypatch, prefix):
    monkeypatch.chdir(tmp_path)
    write_image(tmp_path / "a.png")
    names = "a.png", f"{prefix.format(root=tmp_path)}a.png"
    lines = [format_json_lines([OBJECT], file=name) for name in names]
    write_text(tmp_path / "a.jsonl", "\n".join(lines))
    with pytest.raises(FileError, match=r"line 2: a.png and .*a.png both lead to"):
        read_labels("a.jsonl")


def test_an_image_in_two_label_sets_is_trained_on_once(tmp_path):
    write_image(tmp_path / "a.png")
    object_lists = {"a": [OBJECT], "b": [OBJECT, {"box": [1, 1, 5, 5], "points": [None, None]}]}
    paths = [
        write_text(tmp_path / f"{name}.jsonl", format_json_lines(objects, ignore=[[1, 2, 3, 4]]))
        for name, objects in object_lists.items()
    ]
    (image,) = merge_label_sets(map(read_labels, paths))
    assert [target.box.tolist() for target in image.objects] == [[4, 5, 15, 15], [1, 1, 5, 5]]
    assert image.ignore.tolist() == [[1, 2, 3, 4]]


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"masked": False}, "'masked'"), ({"points": [[4, 5, 1], [19, 20]]}, "visibility")],
)
def test_repeats_that_contradict_each_other_are_refused(tmp_path, change, cause):
    write_image(tmp_path / "a.png")
    text = format_json_lines([OBJECT | {"masked": True}], [OBJECT | change])
    with pytest.raises(FileError, match=f"a.jsonl: line 2: .* twice, with different {cause}"):
        read_labels(write_text(tmp_path / "a.jsonl", text))


def test_coco_ids_match_whether_numbers_or_text(tmp_path):
    write_image(tmp_path / "a.png")
    annotation = ANNOTATION | {"image_id": "1", "category_id": "3"}
    text = format_coco(annotation, categories=[{"id": 3, "keypoints": ["nose", "tail"]}])
    labels = read_labels(write_text(tmp_path / "a.json", text))
    assert (labels.point_names, labels.category_id) == (("nose", "tail"), 3)
    assert len(labels.images[0].objects) == 1


def test_coco_reads_nan_as_an_unlabelled_point(tmp_path):
    write_image(tmp_path / "a.png")
    text = format_coco(ANNOTATION | {"keypoints": [np.nan, np.nan, 0, 19, 20, 2]})
    (image,) = read_labels(write_text(tmp_path / "a.json", text)).images
    assert image.objects[0].labelled.tolist() == [False, True]


@pytest.mark.parametrize("file_name", ["a.jsonl", "data.yaml"])
@pytest.mark.parametrize(("stored", "listed"), [("\xe9", "e\u0301"), ("e\u0301", "\xe9")])
def test_image_names_match_however_accents_are_composed(tmp_path, file_name, stored, listed):
    write_yolo_splits(tmp_path, "{kind}", [stored])
    write_text(tmp_path / "a.jsonl", format_json_lines([OBJECT], file=f"{listed}.png"))
    write_text(tmp_path / "data.yaml", "train: train.txt")
    write_text(tmp_path / "train.txt", f"images/{listed}.png")
    assert [len(image.objects) for image in read_labels(tmp_path / file_name).images] == [1]


def test_two_spellings_of_a_point_do_not_become_two_points(tmp_path):
    write_image(tmp_path / "a.png")
    objects = [{"points": {"nose": [1, 2]}}, {"points": {"Nose ": [3, 4]}}]
    with pytest.raises(FileError, match="a point is spelt both 'nose' and 'Nose '"):
        read_labels(write_text(tmp_path / "a.jsonl", format_json_lines(objects)))
    text = format_json_lines([{"points": {"a": [1, 2], "A": [3, 4]}}])
    assert read_labels(write_text(tmp_path / "a.jsonl", text)).point_names == ("a", "A")
