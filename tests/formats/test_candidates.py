import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from detens_pgm.formats.candidates import read_candidates
from detens_pgm.formats.files import FileError
from tests.formats.assertions import allow_file_error

CLEAN = "file,part,x,y,scale,score\nd/a.jpg,10,1.5,2,8,0.5\nd/a.jpg,2,3,4,9,-1\nb b.jpg,2,5,6,7,2\n"
EXPECTED = {
    "d/a.jpg": {"10": [[1.5, 2, 8, 0.5]], "2": [[3, 4, 9, -1]]},
    "b b.jpg": {"10": [], "2": [[5, 6, 7, 2]]},
}
ROWS = [line.split(",") for line in CLEAN.splitlines()]


def read(folder, text, name="c.csv"):
    (folder / name).write_bytes(text.encode())
    return read_candidates(folder / name)


def plain(candidates):
    return {name: {p: r.tolist() for p, r in parts.items()} for name, parts in candidates.items()}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.csv", CLEAN),
        ("c.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n").replace("d/", ".\\d\\")),
        ("c.csv", CLEAN.replace(",", ";").replace(".5", ",5")),
        ("c.tsv", "My candidates\n\n" + CLEAN.replace(",", "\t").replace("file", "File Name")),
        ("c.csv", CLEAN.partition("\n")[2]),
        ("c.csv", CLEAN + CLEAN.partition("\n")[0]),
        ("c.csv", 2 * CLEAN),
        ("c.csv", "".join(f"{i or ''},{','.join(row)}\n" for i, row in enumerate(ROWS))),
        ("c.csv", "".join(",".join(["note", *row[::-1]]) + "\n" for row in ROWS)),
        ("c.jsonl", "\n\n".join(json.dumps(dict(zip(ROWS[0], r, strict=True))) for r in ROWS[1:])),
        ("c.jsonl", "\n".join(json.dumps({"file": f, "parts": p}) for f, p in EXPECTED.items())),
    ],
)
def test_every_spelling_gives_the_same_candidates(tmp_path, name, text):
    candidates = read(tmp_path, text, name)
    assert plain(candidates) == EXPECTED
    assert candidates.part_names == ("10", "2")


def test_scores_are_optional(tmp_path):
    candidates = read(tmp_path, "file,part,x,y,scale\na.jpg,eye,1,2,3")
    assert candidates.of("a.jpg")["eye"].tolist() == [[1, 2, 3]]
    assert candidates.of("unlisted.jpg")["eye"].shape == (0, 3)


def test_accents_match_however_they_are_composed(tmp_path):
    assert len(read(tmp_path, "caf\xe9.jpg,eye,1,2,3").of("cafe\u0301.jpg")["eye"]) == 1
    assert len(read(tmp_path, "a,t\xeate,1,2,3\na,te\u0302te,4,5,6").of("a")["t\xeate"]) == 2


def test_an_image_is_found_by_the_end_of_its_path(tmp_path):
    names = ["left/a.jpg", "right/a.jpg", "C:\\shots\\b.jpg", "c.jpg", "old/c.jpg"]
    candidates = read(tmp_path, "".join(f"{n},eye,{x},0,1\n" for x, n in enumerate(names)))
    asked = ["set/left/a.jpg", "set/right/a.jpg", "set/b.jpg", "set/c.jpg", "set/old/c.jpg"]
    assert [candidates.of(path)["eye"][0, 0] for path in asked] == [0, 1, 2, 3, 4]
    assert len(candidates.of("set/a.jpg")["eye"]) == 0


@pytest.mark.parametrize("prefix", ["", "./", "../set/", "{root}/"])
def test_rows_are_not_given_to_the_same_file_name_in_another_directory(tmp_path, prefix):
    (root := tmp_path / "set").joinpath("cam1").mkdir(parents=True)
    (tmp_path / "link").symlink_to(root / "cam1")
    candidates = read(tmp_path, f"{prefix.format(root=root)}cam1/0.jpg,eye,1,2,3")
    images = [root / "cam1/0.jpg", tmp_path / "link/0.jpg", root / "cam2/0.jpg"]
    candidates.check_lists(images)
    assert [len(candidates.of(image)["eye"]) for image in images] == [1, 1, 0]
    with pytest.raises(FileError, match="lists none of the images"):
        candidates.check_lists(images[2:])


def test_paths_from_another_machine_match_below_their_common_directory(tmp_path):
    candidates = read(tmp_path, "D:/shots/cam1/0.jpg,eye,1,2,3\nD:/shots/cam2/1.jpg,eye,1,2,3")
    images = ["set/cam1/0.jpg", "set/cam2/0.jpg", "set/cam2/1.jpg"]
    assert [len(candidates.of(image)["eye"]) for image in images] == [1, 0, 1]


@pytest.mark.parametrize("name", ["0.jpg", "D:/cam1/0.jpg"])
def test_a_name_that_matches_two_images_is_refused(tmp_path, name):
    with pytest.raises(FileError, match=r"0.jpg matches both cam1.0.jpg and cam2.0.jpg"):
        read(tmp_path, f"{name},eye,1,2,3").check_lists(["cam1/0.jpg", "cam2/0.jpg"])


def format_candidate(file_name, **columns):
    row = {"file": "a.jpg", "part": "eye", "x": 1, "y": 2, "scale": 3} | columns
    table = ",".join(row) + "\n" + ",".join(map(str, row.values()))
    return json.dumps(row) if file_name == "c.jsonl" else table


@pytest.mark.parametrize("name", ["c.csv", "c.jsonl"])
@pytest.mark.parametrize(
    ("columns", "expected"),
    [({key: 0.5}, [0.5]) for key in ("conf", "Confidence", "likelihood", "prob", "Score")]
    + [({"conf": 7, "score": 0.5, "frame": 7}, [0.5]), ({"id": 7, "note": "blurred"}, [])],
)
def test_the_score_is_read_under_its_common_names(tmp_path, name, columns, expected):
    candidates = read(tmp_path, format_candidate(name, **columns), name)
    assert candidates.of("a.jpg")["eye"].tolist() == [[1, 2, 3, *expected]]


@pytest.mark.parametrize("name", ["c.csv", "c.jsonl"])
@pytest.mark.parametrize("value", [0.5, "0.5"])
def test_a_column_that_may_be_the_score_is_not_dropped(tmp_path, name, value):
    with pytest.raises(FileError, match="has no score, but 'response' holds numbers"):
        read(tmp_path, format_candidate(name, response=value), name)
    with pytest.raises(FileError, match="score"):
        read(tmp_path, format_candidate(name, conf=0.5, prob=0.7), name)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.csv", "a,Eye,1,2,3\nb,eye,1,2,3", "row 2: .* both 'Eye' and 'eye'"),
        ("c.csv", "", "lists no candidates"),
        ("c.csv", CLEAN.replace("scale", "width"), "one column named scale"),
        ("c.csv", CLEAN.replace("1.5", "1,5"), "row 2: a cell has no header"),
        ("c.csv", CLEAN.replace("1.5", "oops"), "row 2: 'oops' is not a number"),
        ("c.csv", CLEAN.replace(",9,", ",0,"), "row 3: .* scale above 0"),
        ("c.csv", CLEAN.replace("1.5", "nan"), "row 2: numbers must be finite"),
        ("c.csv", CLEAN.replace("b b.jpg", ""), "row 4: the file or the part has no name"),
        ("c.jsonl", '{"file":"a","parts":{"p":[[1,2,3],[1,2,3,4]]}}', "line 1: some .* a score"),
        ("c.jsonl", '\n{"file":"a","part":"p","x":1}', "line 2: needs either"),
        ("c.jsonl", '{"file":"a","pa', "line 1: .*truncated"),
    ],
)
def test_a_fault_names_the_file_and_the_record(tmp_path, name, text, message):
    with pytest.raises(FileError, match=f"{name}: .*{message}"):
        read(tmp_path, text, name)


@given(st.integers(0, len(CLEAN)), st.integers(0, 9), st.text(',;"\n\t -.0e\0x', max_size=4))
def test_damage_gives_candidates_or_a_file_error(tmp_path, at, cut, insert):
    with allow_file_error(tmp_path / "c.csv"):
        candidates = read(tmp_path, CLEAN[:at] + insert + CLEAN[at + cut :])
        assert all((rows[:, 2] > 0).all() for p in candidates.values() for rows in p.values())
