import gzip
import json
import math
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detens_pgm import Problem, SubstructureTable, Table, solve
from detens_pgm.formats import uai
from detens_pgm.formats.files import FileError
from detens_pgm.testing import joint_table, problems

# P(a) and P(b | a), with the child last.
MODEL = "BAYES\n2\n2 3\n2\n1 0\n2 0 1\n\n2\n0.25 0.75\n\n6\n0.5 0.498 0.002\n0 0.1 0.9\n"
JOINT = np.array([[0.25], [0.75]]) * [[0.5, 0.498, 0.002], [0, 0.1, 0.9]]


@pytest.fixture
def saved(tmp_path):
    def save(text, name="my file.uai"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "text",
    [
        MODEL,
        "\ufeff" + MODEL,
        MODEL.replace("\n", "\r\n"),
        MODEL.replace("\n", "\r"),
        MODEL.replace(" ", "\t"),
        MODEL.replace(" ", "\xa0"),
        "\n\n" + MODEL.replace("\n", " \n\n"),
        MODEL.replace("\n", " ").strip(),
        MODEL.replace("0.002", "2E-3").replace("0.9\n", "9e-001"),
        MODEL.replace("BAYES", "# a title\nmarkov  # its kind"),
        "c a title\nc\n" + MODEL.replace("\n\n", "\n  c 2 tables\nC\t3\n") + "c---",
    ],
)
def test_a_model_reads_the_same_however_it_is_saved(saved, text):
    assert np.exp(joint_table(uai.read_uai(saved(text)))) == pytest.approx(JOINT)


def test_entries_beyond_a_double_keep_their_value(saved):
    problem = uai.read_uai(saved("MARKOV 1 5 1 1 0 5 1e-320 1e-400 1E+400 0.0 -0"))
    expected = [power * math.log(10) for power in (-320, -400, 400, -math.inf, -math.inf)]
    assert joint_table(problem) == pytest.approx(expected, rel=1e-14)


def test_a_model_may_have_constants_or_no_factors(saved):
    assert uai.read_uai(saved("MARKOV 1 2 1 0 1 2.0")).score([1]) == math.log(2)
    assert uai.read_uai(saved("MARKOV 1 2 0")).score([1]) == 0


LOG_MODEL = "MARKOV 1 2 2 1 0 1 0 2 0 1 2 3 0.5"


@pytest.mark.parametrize("name", ["a.LG", "a.lg", "a.uai.Lg"])
def test_an_lg_file_holds_natural_logs(saved, name):
    problem = uai.read_uai(saved(LOG_MODEL, name))
    assert joint_table(problem).tolist() == [3, 1.5]
    assert solve(problem, "brute-force").labels == (0,)


def test_an_lg_file_may_hold_negative_and_infeasible_entries(saved):
    problem = uai.read_uai(saved("MARKOV 1 3 1 1 0 3 -inf -900 -1e999", "a.LG"))
    assert joint_table(problem).tolist() == [-math.inf, -900, -math.inf]


@pytest.mark.parametrize("entry", ["nan", "inf", "1e999", "0,5"])
def test_a_bad_log_entry_is_named(saved, entry):
    with pytest.raises(FileError, match=f"a.LG: .*'{entry}'"):
        uai.read_uai(saved(LOG_MODEL.replace("0.5", entry), "a.LG"))


def test_toulbar2_reads_a_written_lg_file(tmp_path):
    pytest.importorskip("pytoulbar2")
    factors = [Table((0,), [3, 1.5]), Table((0, 1), [[-math.inf, -1, -2], [0, 0.25, 0]])]
    uai.write_uai(tmp_path / "a.LG", Problem([2, 3], factors))
    # In another process, because reading a file changes toulbar2's global options.
    script = "from pytoulbar2 import CFN; n = CFN(); n.Read('a.LG'); print(n.Solve()[0])"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.splitlines()[-1] == "[0, 1]"


TRANSPOSED = "BAYES 2 2 2 2 1 0 2 0 1 2 0.6 0.4 4 0.1 0.5 0.9 0.5"


def test_transposed_tables_are_refused_as_bayes_and_read_as_markov(saved):
    with pytest.raises(FileError, match=r"my file.uai: BAYES table 1 .* transposed.* MARKOV"):
        uai.read_uai(saved(TRANSPOSED))
    joint = joint_table(uai.read_uai(saved(TRANSPOSED.replace("BAYES", "MARKOV"))))
    assert np.exp(joint) == pytest.approx(np.array([[0.06, 0.3], [0.36, 0.2]]))


@pytest.mark.parametrize(
    ("text", "probability"),
    [
        (TRANSPOSED.replace("0.9", "0"), 0.6 * 0.1),
        ("BAYES 3 2 2 2 2 2 0 1 2 1 2 4 0.1 0.5 0.9 0.5 4 0.3 0.7 1 0", 0.1 * 0.3),
    ],
)
def test_a_bayes_file_may_hold_unnormalised_tables(saved, text, probability):
    assert math.exp(joint_table(uai.read_uai(saved(text))).flat[0]) == pytest.approx(probability)


def test_a_pedigree_with_unnormalised_tables_is_read(shared):
    assert len(uai.read_uai(shared / "formats/pedigree1.uai").factors) == 334


def test_no_bayes_file_is_written_that_would_be_refused(tmp_path):
    factors = [Table((0,), np.log([0.5, 0.5])), Table((0, 1), np.log([[0.9, 0.105], [0.1, 0.895]]))]
    with pytest.raises(ValueError, match="write it as MARKOV"):
        uai.write_uai(tmp_path / "a.uai", Problem([2, 2], factors), kind="BAYES")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("network unknown {", "not a UAI model"),
        (MODEL[:-4], "cut short.* table 1"),
        ("MARKOV 99999999999999 2 2", "cut short"),
        ("MARKOV 1 2 99999999999999 1 0", "cut short"),
        ("MARKOV 2 999999 999999 1 2 0 1 999998000001 1 1", "cut short"),
        ("MARKOV 1 2 1 1 0 99999999999999 1 1", "declares 99999999999999 entries.* has 2"),
        ("MARKOV 1 99999999999999 0", "limit"),
        ("MARKOV 1 0 0", "at least one label"),
        ("MARKOV 1 -2 0", "'-2' cannot be"),
        (MODEL.replace("2 0 1", "2 0 2"), "variable 2"),
        (MODEL.replace("2 0 1", "2 0 0"), "twice"),
        (MODEL.replace("0.1", "-0.1"), "'-0.1'.* must end in .LG"),
        (MODEL.replace("0.1", "nan"), "'nan'"),
        (MODEL.replace("0.1", "inf"), "'inf'"),
        (MODEL.replace("0.1", "0,1"), "'0,1'"),
        (MODEL + "7", "extra text"),
    ],
)
def test_a_bad_model_gets_its_name_and_the_cause(saved, text, cause):
    with pytest.raises(FileError, match=f"my file.uai: .*{cause}"):
        uai.read_uai(saved(text))


JUNK = st.sampled_from(
    ["", "0", "1", "3", "-1", "x", "1e999", "9" * 18, "9" * 5000, "²", "1e" + "9" * 30]
)


def parse_model(words):
    """Return the cardinalities, scopes and logs of a model, or raise."""
    words = iter(words[1:])

    def read_integer():
        word = next(words)
        if not word.isdecimal() or len(word) > 18:
            raise ValueError(word)
        return int(word)

    sizes = [read_integer() for _ in range(read_integer())]
    scopes = [tuple([read_integer() for _ in range(read_integer())]) for _ in range(read_integer())]
    logs = []
    for scope in scopes:
        size = read_integer()
        if size != math.prod(sizes[v] for v in scope) or len(set(scope)) < len(scope):
            raise ValueError(scope)
        logs += [float(Decimal(next(words)).ln()) for _ in range(size)]
    if list(words) or 0 in sizes or sum(sizes) > 2**26 or not all(x < math.inf for x in logs):
        raise ValueError(sizes)
    return tuple(sizes), scopes, logs


@st.composite
def model_words(draw):
    """Draw the tokens of a model, of which up to two are then replaced."""
    sizes = draw(st.lists(st.integers(1, 3), min_size=1, max_size=4))
    variables = st.lists(st.integers(0, len(sizes) - 1), unique=True, max_size=3)
    scopes = draw(st.lists(variables, max_size=4))
    entries = st.floats(0, allow_infinity=False) | st.sampled_from(["1e-400", "+.5", "7.", "1E3"])
    words = [len(sizes), *sizes, len(scopes)]
    for scope in scopes:
        words += [len(scope), *scope]
    for scope in scopes:
        size = math.prod(sizes[v] for v in scope)
        words += [size, *draw(st.lists(entries, min_size=size, max_size=size))]
    edits = draw(st.dictionaries(st.integers(0, len(words) - 1), JUNK, max_size=2))
    return ["MARKOV", *(str(edits.get(i, word)) for i, word in enumerate(words))]


@given(model_words(), st.sampled_from([" ", "\r\n", "\t\xa0", " # 1\n", "\nc 1\r"]))
def test_a_model_is_read_or_refused_as_by_a_plain_parser(tmp_path_factory, words, separator):
    path = tmp_path_factory.getbasetemp() / "drawn.uai"
    path.write_bytes(separator.join(words).encode())
    try:
        sizes, scopes, logs = parse_model([word for word in words if word])
    except (ArithmeticError, IndexError, StopIteration, ValueError):
        with pytest.raises(FileError, match=r"drawn\.uai: "):
            uai.read_uai(path)
    else:
        problem = uai.read_uai(path)
        assert (problem.cardinalities, [f.scope for f in problem.factors]) == (sizes, scopes)
        actual = [score for factor in problem.factors for score in factor.log_values.flat]
        assert actual == pytest.approx(logs, rel=1e-14, abs=1e-15)


@pytest.mark.parametrize(("name", "score"), [("a.uai.gz", math.log(0.5)), ("a.LG.gz", 1.5)])
def test_a_compressed_model_is_read(tmp_path, name, score):
    (tmp_path / name).write_bytes(gzip.compress(LOG_MODEL.encode()))
    assert uai.read_uai(tmp_path / name).score([1]) == pytest.approx(score)


@pytest.mark.parametrize("suffix", [b"", b"\xff" * 40])
def test_a_damaged_compressed_model_is_named(tmp_path, suffix):
    (tmp_path / "a.uai.gz").write_bytes(gzip.compress(MODEL.encode())[:10] + suffix)
    with pytest.raises(FileError, match=r"a\.uai\.gz: is a damaged gzip file"):
        uai.read_uai(tmp_path / "a.uai.gz")


@pytest.mark.parametrize("suffix", ["uai", "LG", "lg"])
@given(problems(allow_infeasible=True))
def test_a_written_model_reads_back(tmp_path_factory, suffix, problem):
    path = tmp_path_factory.getbasetemp() / f"written.{suffix}"
    uai.write_uai(path, problem)
    assert joint_table(uai.read_uai(path)) == pytest.approx(joint_table(problem), abs=1e-11)


def test_a_substructure_is_written_in_full_with_the_last_variable_fastest(tmp_path):
    uai.write_uai(tmp_path / "a.uai", Problem([3, 2], [SubstructureTable((1, 0), [(1, 2)], [0])]))
    assert (tmp_path / "a.uai").read_text() == "MARKOV\n2\n3 2\n1\n2 1 0\n\n6\n1 1 1\n1 0 1\n"


def test_only_a_bayesian_network_is_written_as_one(saved, tmp_path):
    uai.write_uai(tmp_path / "a.uai", uai.read_uai(saved(MODEL)), kind="BAYES")
    assert (tmp_path / "a.uai").read_text().startswith("BAYES\n")
    with pytest.raises(ValueError, match="not a Bayesian network"):
        uai.write_uai(tmp_path / "b.uai", Problem([2], [Table((0,), [0, 0])]), kind="BAYES")


@pytest.mark.parametrize(
    ("text", "evidence"),
    [
        ("0", {}),
        ("1\n0\n", {}),
        ("1 1 2", {1: 2}),
        ("1\n1 1 2", {1: 2}),
        ("\ufeff2\r\n1\t2\r\n\r\n0\t1\r\n", {0: 1, 1: 2}),
        ("1\n2 1 2 0 1", {0: 1, 1: 2}),
        ("c 1 sample\n1 1 2\nc", {1: 2}),
    ],
)
def test_evidence_is_read_in_both_forms(saved, text, evidence):
    assert uai.read_evidence(saved(text), Problem([2, 3])) == evidence


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("c 0", "is empty"),
        ("2 0 1 1", "4 numbers should follow"),
        ("2\n1 0 1\n1 0 0", "one sample"),
        ("1 5 0", "unknown variable 5"),
        ("1 0 2", "no label 2"),
        ("2 0 1 0 0", "two different values"),
    ],
)
def test_bad_evidence_gets_its_name_and_the_cause(saved, text, cause):
    with pytest.raises(FileError, match=f"my file.uai: .*{cause}"):
        uai.read_evidence(saved(text), Problem([2, 3]))


@pytest.mark.parametrize(
    "text", ["2 1 2", "MPE\n2 1 2", "MPE 1 2 1 2", "MAP 2 0 0 -BEGIN- 2 1 2", "2 1 2\nc the MAP"]
)
def test_results_are_read_in_every_form(saved, text):
    assert uai.read_result(saved(text)) == [1, 2]


def test_written_evidence_and_results_read_back(tmp_path):
    uai.write_evidence(tmp_path / "e", {1: 2, 0: 0})
    uai.write_result(tmp_path / "r", [1])
    assert uai.read_evidence(tmp_path / "e", Problem([2, 3])) == {1: 2, 0: 0}
    assert uai.read_result(tmp_path / "r") == [1]


def test_the_public_instances_are_read(shared):
    lines = (shared / "uai/index.jsonl").read_text().splitlines()
    assert lines
    for line in lines:
        record = json.loads(line)
        problem = uai.read_uai(shared / "uai" / record["file"])
        assert problem.factors
        if record["evidence_file"]:
            assert uai.read_evidence(shared / "uai" / record["evidence_file"], problem)
