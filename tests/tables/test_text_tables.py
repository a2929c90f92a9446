"""Text files as people save them give the clean file's table, or a message with the cause."""

import re

import numpy as np
import pandas as pd
import pytest

import mvgen
from mvgen.tables import bulk, delimited, grid, pieces
from mvgen.tables.delimited import decode
from tests.support import EXAMPLE_DATA

CLEAN = """id,fat,depth,kind
A1,22.5,735,Größe
A2,-0.25,1065,NA
A3,,12,café
A4,8.125,40,NA
"""
EXPECTED = {
    "id": ["A1", "A2", "A3", "A4"],
    "fat": [22.5, -0.25, np.nan, 8.125],
    "depth": [735, 1065, 12, 40],
    "kind": ["Größe", "NA", "café", "NA"],
}
HEADER, BODY = CLEAN.split("\n", 1)
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    def read(text, saved_as="utf-8", /, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(text.encode(saved_as))
        return mvgen.read_table(path, **options)

    return read


@pytest.mark.parametrize("huge", ["-99999999999999999999", "+99999999999999999999"])
def test_whole_numbers_beyond_int64_do_not_wrap(read, huge):
    assert read(f"id,count\nA1,{huge}\nA2,3\n")["count"].tolist() == [float(huge), 3]


def assert_table(frame, expected):
    pd.testing.assert_frame_equal(frame, pd.DataFrame(expected), check_exact=True)


FORMS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",,", ",NaN,").replace(",", "  "),
    "padded": CLEAN.replace(",", " , "),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands": SEMICOLONS.replace(".", ",").replace("1065", "1.065"),
    "quoted thousands": CLEAN.replace("1065", '"1,065"'),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "sep line": "sep=;\n" + SEMICOLONS,
    "title": "Batch 7, March\n\n" + CLEAN,
    "padded preamble": "Operator,Ann,,\nScans,16,,\n,,,\n" + CLEAN,
    "groups above": ",Lab,Lab,\n" + CLEAN,
    "units below": f"{HEADER}\n,%,mm,\n{BODY}",
    "dashes below": f"{HEADER}\n-,-,-,-\n{BODY}",
    "empty edges": "".join(f",{line},,\n" for line in CLEAN.splitlines()) + ",,,,,,\n\n",
    "empty row": CLEAN.replace("A3", "\n,,,\nA3"),
    "footer": CLEAN + "End of export\n",
    "totals": CLEAN + "Total,30.375,1852,\n",
    "fence": f"```csv\n{CLEAN}```\n",
    "minus sign": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "n/a": CLEAN.replace(",,", ",n/a,"),
    "separate accents": CLEAN.replace("é", "e\N{COMBINING ACUTE ACCENT}"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_table(read, form):
    frame = read(FORMS[form])
    assert_table(frame.astype({"depth": "int64"}), EXPECTED)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(read, encoding):
    assert_table(read(CLEAN, encoding), EXPECTED)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("rows_above", [0, 30_000])
@pytest.mark.parametrize("word", ["Größe", "crème", "São", "Ångström", "m²", "°", "€"])
def test_one_word_among_numbers_keeps_its_letters(read, word, rows_above, encoding):
    frame = read("x,kind\n" + "0.125,ok\n" * rows_above + f"2.5,{word}\n", encoding)
    assert frame["kind"].iloc[-1] == word
    assert ("--encoding" in "".join(frame.attrs["notes"])) == (encoding == "cp1252")


def test_a_given_encoding_is_used(read):
    assert read("a,b\n1,温度\n", "gbk", encoding="gbk")["b"][0] == "温度"


def test_skipped_rows_are_noted(read):
    notes = read("Batch 7\n" + CLEAN.replace("A3", "\nA3") + "Total,1,2,\n").attrs["notes"]
    assert [note.split(",")[0] for note in notes] == [
        "skipped 1 row above the data",
        "skipped 1 row below the data",
        "skipped 1 empty row",
    ]


@pytest.mark.parametrize(
    "labels",
    [
        ["NA", "07", "007", "7"],
        ["NA", "None", "null", "EU"],
        ["1", "2", "other"] * 3,
        ["*/", '"; rm', "<script>", "=1+1", "温度", "two\nlines"],
        ["12345678901234567890", "12345678901234567891"],
        ["mean", "max", "max"],
    ],
)
def test_labels_stay_text(read, labels):
    table = {"label": labels, "x": np.linspace(0.5, 9.25, len(labels))}
    assert_table(read(pd.DataFrame(table).to_csv(index=False)), table)


def test_text_option_keeps_numbers_as_written(read):
    assert read("lot,x\n1.10,2\n1.1,3\n", text="lot")["lot"].tolist() == ["1.10", "1.1"]


@pytest.mark.parametrize("rows", [5, 2000])
def test_numbers_are_exact(read, rows):
    random = np.random.default_rng(0)
    values = random.normal(size=(rows, 4)) * 10.0 ** random.integers(-300, 300, (rows, 4))
    text = "a,b,c,d\n" + "".join(",".join(map(repr, row)) + "\n" for row in values.tolist())
    np.testing.assert_array_equal(read(text), values)


@pytest.mark.parametrize(
    "names",
    [
        [str(850 + 2 * i) for i in range(100)],
        ["fat", *(f"{9000 - 3.857 * i:.2f}" for i in range(99))],
        [str(i) for i in range(100)],
        [f"{micron:.4f}" for micron in np.linspace(1.1, 2.5, 100)],
    ],
)
def test_wavelengths_are_a_header(read, names):
    spectra = pd.read_csv(EXAMPLE_DATA / "tecator.csv").iloc[:20, 3:].set_axis(names, axis=1)
    assert_table(read(spectra.to_csv(index=False)), spectra)


@pytest.mark.parametrize(("name", "first"), [("tecator", 3), ("wine", 0), ("iris", 0), ("hald", 0)])
def test_no_first_row_is_taken_for_a_header(read, name, first):
    table = pd.read_csv(EXAMPLE_DATA / f"{name}.csv").iloc[:, first:]
    for start in range(0, len(table) - 10, 7):
        part = table.iloc[start : start + 12]
        frame = read(part.to_csv(index=False, header=False))
        assert frame.columns[0] == "x1"
        assert frame.to_numpy().tolist() == part.to_numpy().tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("fat\n12,5\n7,25\n3\n", {"fat": [12.5, 7.25, 3]}),
        ("1.5\n2.5\n", {"x1": [1.5, 2.5]}),
        ("kind\nclass 1\nclass 2\n", {"kind": ["class 1", "class 2"]}),
        ("# a b\n1.5 2\n4.5 1\n", {"a": [1.5, 4.5], "b": [2, 1]}),
        ("well_id,y\n1E5,2\n2E3,1\n", {"well_id": ["1E5", "2E3"], "y": [2, 1]}),
        ("By,Ann\n\nid,y\na,2\nb,1\n", {"id": ["a", "b"], "y": [2, 1]}),
        ("a,b\n1,2\n", {"a": [1], "b": [2]}),
        ("id,kind\na,x\nb,y\n", {"id": ["a", "b"], "kind": ["x", "y"]}),
        ('"a" "b"\n"1" 5.5 2\n"2" 3.5 9\n', {"x1": [1, 2], "a": [5.5, 3.5], "b": [2, 9]}),
        ("a,b\nNaN,NaN\n1,2.5\n", {"a": [np.nan, 1], "b": [np.nan, 2.5]}),
        ("id,y\na,\nb,2.5\nc,\n", {"id": ["a", "b", "c"], "y": [np.nan, 2.5, np.nan]}),
        ("a,dead\n1.5,\n2.5,\n", {"a": [1.5, 2.5], "dead": [np.nan, np.nan]}),
    ],
)
def test_small_tables(read, text, expected):
    assert_table(read(text), expected)


def test_transpose(read):
    across = pd.DataFrame(EXPECTED).T.to_csv(header=False)
    assert_table(read("Exported today\n" + across, transpose=True), EXPECTED)


def test_missing_values_match_as_numbers_and_as_text(read):
    frame = read("a;b\n-200;1,5\n-200,0;<LOD\n3,5;2\n", missing=[-200, "<LOD"])
    assert_table(frame, {"a": [np.nan, np.nan, 3.5], "b": [1.5, np.nan, 2]})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("1065", "about 9"), "row 3, column 'depth': 'about 9' is not a number"),
        (CLEAN.replace("22.5", "#DIV/0!"), "row 2, column 'fat'"),
        (CLEAN.replace("1065", "1_065"), "row 3, column 'depth'"),
        ("id,y\na,oops\nb,2.5\nc,3.5\n", "row 2, column 'y'"),
        ("By,Ann\nScans,9\n\nid,y\na,2\nb,1\n", "give --header-row 4"),
        ("y\n1.5\n2.5\noops\n", "row 4, column 'y'"),
        (CLEAN + "A5,3.", "row 6: 2 cells, but the header has 4"),
        (CLEAN.replace("-0.25", "0,25"), "row 3: 5 cells"),
        (CLEAN.replace("Größe", '"open'), "row 2: a quote is opened"),
        (CLEAN.replace("depth", "fat"), "columns 2 and 3 are both named 'fat'"),
        ("a\tb\n1,234\t5\n7\t6\n", "Give --decimal"),
        ("a;b\n1.234;5\n7;6\n", "Give --decimal"),
        ("450,550\n0.1,0.3\n0.2,0.1\n", "Give --header-row 1"),
        (HEADER + "\n", "no rows of data"),
        ("\n,,\n", "is empty"),
        ("\0\1\2\3" * 50, "not text"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(mvgen.InputError, match=re.escape(message)):
        read(text)


def test_options_settle_ambiguous_files(read):
    assert read("a\tb\n1,234\t5\n7\t6\n", decimal=",")["a"][0] == 1.234
    assert read("a\tb\n1,234\t5\n7\t6\n", decimal=".")["a"][0] == 1234
    assert list(read("450,550\n0.1,0.3\n0.2,0.1\n", header_row=1)) == ["450", "550"]
    assert len(read("450,550\n0.1,0.3\n0.2,0.1\n", header_row=0)) == 3


LATE_ROWS = {
    "regular": "S,5,0.25,a\n",
    "gaps": "S,NA,,\n",
    "leading zero": "S,007,0.25,a\n",
    "bad cell": "S,5,oops,a\n",
    "short": "S,5,0.25\n",
    "long": "S,5,0.25,a,b\n",
    "empty": "\n,,,\n",
    "open quote": 'S,5,0.25,"a\nS,5,0.25,a\nS,5,0.25,a"\n',
    "accent": "é,5,0.25, NA \n",
    "padded label": "S ,5,0.25,\ta\n",
    "number among labels": "7,5,0.25,1e3\n",
    "marker among labels": "-200,5,0.25,#N/A\n",
    "total": "Total,5,0.25,\n",
    "footer": "End of file\n",
    "code": "S,-200,-200.0,a\n",
}


@pytest.mark.parametrize("form", ["commas", "european"])
@pytest.mark.parametrize("rows_after", [0, 3])
@pytest.mark.parametrize("late", LATE_ROWS)
def test_long_files_read_as_short_ones_do(read, monkeypatch, late, rows_after, form):
    row = "R,12,1.5,b\n"
    text = "Title\nid,n,x,kind\n" + row * 300 + LATE_ROWS[late] + row * rows_after
    if form == "european":
        text = text.replace(",", ";").replace(".", ",").replace("\n", "\r\n")

    def outcome():
        try:
            frame = read(text, missing=-200)
        except mvgen.InputError as error:
            return str(error)
        return frame.to_csv(), frame.dtypes.tolist(), frame.attrs

    short = outcome()
    monkeypatch.setattr(pieces, "SHORT_FILE", 1000)
    monkeypatch.setattr(delimited, "HEAD_SIZE", 250)
    monkeypatch.setattr(bulk, "LEAST_PART", 1000)
    monkeypatch.setattr(bulk, "_FEW_ROWS", 1)
    is_footer = late in ("total", "footer") and not rows_after
    if is_footer or late in ("regular", "gaps", "leading zero", "accent", "code", "empty"):
        for slow_way in "table_from_rows", "piece_of":
            monkeypatch.delattr(grid, slow_way)
    assert outcome() == short


def test_a_late_id_that_looks_like_a_number_stays_as_written(read):
    rows = [f"{i},{i}.5\n" for i in range(10_000)]
    rows[9_000] = "1E5,0.5\n"
    assert read("id,x\n" + "".join(rows))["id"][8_999:9_001].tolist() == ["8999", "1E5"]


@pytest.mark.parametrize("gap", [False, True])
def test_a_few_long_spectra(read, gap):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 300))).add_prefix("nm")
    table.insert(0, "id", [f"S, {i}" if gap else f"S{i}" for i in range(30)])
    table.insert(1, "lot", np.arange(30) % 4)
    table.iloc[25, 7] = np.nan if gap else 1.5
    assert_table(read("Title\n" + table.to_csv(index=False)), table)


def test_mangled_files_give_a_table_or_an_input_error(read):
    random = np.random.default_rng(0)
    scraps = [*',;\t"\n .-1e', "", "NaN", "inf", "1e999", "\r", "9" * 25]
    outcomes = set()
    for _ in range(600):
        text = list(random.choice(list(FORMS.values())))[: random.integers(1, 120)]
        for position in random.integers(len(text), size=random.integers(6)):
            text[position] = random.choice(scraps)
        options = {
            "transpose": random.random() < 0.2,
            "header_row": random.choice([None] * 4 + [0, 2]),
        }
        try:
            outcomes.add(type(read("".join(text), **options)))
        except mvgen.InputError as error:
            outcomes.add(type(error))
    assert outcomes == {pd.DataFrame, mvgen.InputError}


def test_valid_utf8_is_never_misread():
    random = np.random.default_rng(0)
    words = ["µ", "°", "±", "€", "Å", "温度", "проба", "😀", "+AGE-", "~{ab~}", "# coding: cp1252"]
    for _ in range(300):
        written = "".join(f"{word},1.5\n" for word in random.choice(words, random.integers(1, 5)))
        assert decode("data.csv", written.encode(), None)[0] == written


def test_a_value_left_out_between_spaces_does_not_shift_its_row(read):
    rows = "1.5 2.5 3.5\n" * 5000
    with pytest.raises(mvgen.InputError, match="row 5002: 2 cells"):
        read(f"a b c\n{rows}1.5  3.5\n{rows}")
