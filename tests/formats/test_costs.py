import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from detens_pgm.formats.costs import read_costs
from detens_pgm.formats.files import FileError
from tests.formats.assertions import allow_file_error

CLEAN = "0,1,2,1.5\n0,1,3,2\n1,2,3,4e-2\n"
COSTS = {(0, 1, 2): 1.5, (0, 1, 3): 2, (1, 2, 3): 0.04}


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "costs.csv").write_bytes(text.encode())
        return read_costs(tmp_path / "costs.csv", 4)

    return read


@given(
    separator=st.sampled_from([",", ";", "\t", " ", ", ", "|", "   "]),
    title=st.sampled_from(["", "Costs\n", "Costs, by triple; run 2\n\n", "Run 2 of 4 parts\n"]),
    header=st.sampled_from(["", "a,b,c,cost\n", '"P 1","P 2","P 3","FP"\n', "0,1,2,cost\n"]),
    blank=st.sampled_from(["", "\n", ",,,\n", "# a note, 1, 2\n"]),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    bom=st.sampled_from(["", "\ufeff"]),
)
@example(", ", "Costs, by triple; run 2\n", "0,1,2,cost\n", "", "\n", "")
def test_a_file_reads_the_same_however_it_was_saved(
    read, separator, title, header, blank, end, bom
):
    body = (header + CLEAN.replace("\n", "\n" + blank)).replace(",", separator)
    assert read((bom + title + body).replace("\n", end)) == COSTS


@pytest.mark.parametrize(
    "text",
    [
        "0;1;2;1,5\n0;1;3;2\n1;2;3;0,04\n",
        "2.0,1.0,0.0,1.5,\n0,1,3,2,\n1,2,3,.04,\n0,2,1,1.50,",
        "Cost,a,b,c\n1.5,0,1,2\n2,0,1,3\n.04,1,2,3",
        ",a,b,c,cost,note\n0,0,1,2,1.5,eyes\n1,0,1,3,2,\n2,1,2,3,.04,low",
        ",0,1,2,1.5\n,0,1,3,2\n,1,2,3,.04",
    ],
)
def test_other_spellings(read, text):
    assert read(text) == COSTS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b,c,cost\n0,1,2,1\n\n2,1,0,5", r"rows 2 and 4 give edge \(0, 1, 2\) different costs"),
        ("0,1,2,-1", "row 1: the cost must be finite and 0 or more"),
        ("0,1,2,NaN\n0,1,3,1", "row 1: the cost must be finite"),
        ("0,1,2,l5\n0,1,3,1", "row 1: 'l5' is not a number"),
        ("O,1,2,5\n0,1,3,1", "row 1: 'O' is not a number"),
        ("0,1,3,1\n#N/A,1,2,5", "row 2: '#N/A' is not a number"),
        ("0,1,2,3,5", "row 1 has 5 values"),
        ("0,1,2\n0,1,3,1", "row 1 has 3 values"),
        ("0,1,4,1", "row 1: .* outside 0 to 3"),
        ("0,1,1,1", "row 1: .* twice"),
        ("0.5,1,2,1", "row 1: part numbers must be whole"),
        ("0;1;2;1,234", "row 1: .* decimals or thousands"),
        ("0;1;2;1.234\n0;1;3;0,5", "row 1: .* may mark thousands"),
        ("a,b,c,cost\n", "no edges"),
        ("", "no edges"),
    ],
)
def test_errors_name_the_file_the_row_and_the_cause(read, text, cause):
    with pytest.raises(FileError, match=f"costs.csv: {cause}"):
        read(text)


@given(st.text('0123,;\t "\n.-e#\0x', max_size=40))
def test_any_text_gives_valid_costs_or_one_error(read, tmp_path, text):
    with allow_file_error(tmp_path / "costs.csv"):
        assert all(len(edge) == 3 and cost >= 0 for edge, cost in read(text).items())


@pytest.mark.parametrize("first", ["0;2;3;0.1", "0 2 3,0.1"])
def test_a_first_row_with_other_separators_is_not_taken_for_a_title(read, first):
    with pytest.raises(FileError, match=r"row 2.*separators"):
        read(f"a,b,c,cost\n{first}\n{CLEAN}")
