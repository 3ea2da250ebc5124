import bz2
import gzip
import io
import re
import sys
import threading

import numpy as np
import pytest

import streameval as se
from tests.files.samples import binary, pa, parquet, part, save

# isort: split
from streameval.files import read

pytestmark = [pytest.mark.usefixtures("blocks"), pytest.mark.filterwarnings("ignore:.*passed over")]
DATA = part(binary(), slice(120))
KINDS = {"label": "label", "score": "number", "country": "text"}
EXPECTED = {"label": DATA["label"].astype(str).tolist(), **{name: DATA[name].tolist() for name in ("score", "country")}}
ROWS = [list(map(str, row)) for row in zip(*EXPECTED.values(), strict=True)]
CLEAN = "label,score,country\n" + "".join(",".join(row) + "\n" for row in ROWS)
HEADER, BODY = CLEAN.split("\n", 1)


def columns(paths, kinds=KINDS, **options):
    batches = list(read(paths, kinds, **options))
    return {name: [value for batch in batches for value in batch[name].to_pylist()] for name in kinds}


@pytest.fixture
def written(tmp_path):
    def write(content, name="p.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lambda data: bz2.compress(data, 1)])
@pytest.mark.parametrize("piped", [False, True])
def test_every_format_gives_the_same_rows(tmp_path, written, monkeypatch, suffix, pack, piped):
    content = pack(save(tmp_path / f"p.{suffix}", DATA).read_bytes())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert columns("-" if piped else written(content, "no suffix")) == EXPECTED


def in_r(row_names):
    return (
        row_names
        + '"label","score","country"\n'
        + "".join(f'"{i}",{y},{p},"{c}"\n' for i, (y, p, c) in enumerate(ROWS))
    )


SAVED = {
    "semicolons with decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "semicolons with decimal points": CLEAN.replace(",", ";"),
    "tabs with decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": re.sub(r"(\d)\.(\d+)", r'"\1,\2"', CLEAN),
    "bars": CLEAN.replace(",", "|"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "R's write.csv": in_r('"",'),
    "R's write.table": in_r("").replace(",", " "),
    "titles": "Scores by label and country\n\nsep=,\nExported,today,\n" + CLEAN,
    "blank rows": CLEAN.replace("NA\n", "NA\n\n,,\n   \n") + ",,\n\n",
    "other case and spaces": " LABEL , Score,country \n" + BODY.replace(",", " , "),
    "separator ends each row": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "files joined with their headers": CLEAN.replace("NA\n", f"NA\n{HEADER}\n"),
    "totals": CLEAN + "Total,55.1,\n" + ",,\n" * 400,
    "labels as floats": re.sub(r"(?m)^(\d),", r"\1.0,", CLEAN),
    "accents apart": CLEAN.replace("ô", "o\u0302", 5),
    "line ends in quotes": f"note,{HEADER}\n" + "".join(f'"a\n""b"",\n",{",".join(row)}\n' for row in ROWS),
    "a quote inside a field": f"note,{HEADER}\n" + "".join(f'5" disk,{",".join(row)}\n' for row in ROWS),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_rows(written, how):
    assert columns(written(SAVED[how])) == EXPECTED


def test_a_folder_is_read_in_order_without_its_markers(tmp_path):
    for i, suffix in enumerate(["csv", "parquet", "jsonl"]):
        save(tmp_path / "day=1" / f"part-{i}.{suffix}", part(DATA, slice(40 * i, 40 * i + 40)))
    save(tmp_path / "_temporary" / "part-0.csv", DATA)
    save(tmp_path / "a.csv", part(DATA, slice(0)))
    (tmp_path / "b.csv").touch()
    (tmp_path / "README.md").write_text("Scores")
    assert columns(tmp_path) == EXPECTED


def test_a_parquet_partition_is_a_column(tmp_path):
    for key in ("007", "a%2Fb"):
        save(tmp_path / f"shop={key}" / "part-0.parquet", {"score": [0.5]})
    assert columns(tmp_path, {"score": "number", "shop": "text"})["shop"] == ["007", "a/b"]


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("1,,de", "row 124, column 'score': the value is missing"),
        ("NA,0.5,de", "row 124, column 'label': the value is missing"),
        ("1,0.5,", "row 124, column 'country': the value is missing"),
        ("1,#DIV/0!,de", "row 124, column 'score': '#DIV/0!' is not a number"),
        ("1,0.5", "row 124, column 'country': the row has 2 fields and the header has 3"),
        ("1,0,5,Côte", "row 124: the row has 4 fields"),
        ('1,0.5,"de\n0,0.1,fr', "row 124: a quote is never closed"),
        ('1,"0,5",de', "row 124, column 'score': '0,5' has the decimal mark ','"),
    ],
)
def test_a_bad_row_is_named_as_a_spreadsheet_numbers_it(written, last, message):
    with pytest.raises(se.InputError, match=re.escape(f"p.csv, {message}")):
        columns(written(f"Title\n{CLEAN}\n{last}\n"))


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("gap", [None, float("nan")])
def test_missing_values_are_refused_or_omitted(tmp_path, suffix, gap):
    path = save(tmp_path / f"p.{suffix}", DATA | {"score": [*EXPECTED["score"][:99], gap, *EXPECTED["score"][100:]]})
    with pytest.raises(se.InputError, match=f"row {100 + (suffix == 'csv')}, column 'score': the value is missing"):
        columns(path)
    assert columns(path, omit_missing=True) == {name: kept[:99] + kept[100:] for name, kept in EXPECTED.items()}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("score", "scores"), "row 1: there is no column 'score'. Did you mean 'scores'?"),
        ("Run 5\n" + CLEAN.replace("score", "p"), "row 2: there is no column 'score'. The columns are 'label', 'p'"),
        ("label,score,score,country\n", "2 columns are named 'score'"),
        ("", "the file is empty"),
        (gzip.compress(CLEAN.encode())[:-20], "cut off or damaged"),
        (b"PAR1" + bytes(100), "the Parquet file is cut off or damaged"),
        (b"PK\x03\x04", "Excel workbook"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        ('[{"label": 1, "score": 1, "country": "de"}]', "row 1: this is not a JSON object"),
        ('{"label": 1, "score": 1, "country": "de"}\n' * 50 + '\n{"label": 1, "sc', "row 52: .* not one whole JSON"),
        ('{"label": ' + "[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and value.isprintable() else "",
)
def test_a_bad_file_is_refused_with_the_cause(written, content, message):
    with pytest.raises(se.InputError, match=message.replace("?", r"\?")):
        columns(written(content))


def test_an_endless_row_is_refused(written, monkeypatch):
    monkeypatch.setattr("streameval.tables.text.MAX_ROW_BYTES", 1 << 20)
    with pytest.raises(se.InputError, match="a row is longer than 1 MB"):
        columns(written(CLEAN + '1,0.5,"' + "x\n" * (3 << 20)))


def test_a_late_byte_of_another_encoding_is_named_and_the_option_reads_it(written):
    path = written(
        ("label,score,country\n" + "1,0.5,de\n" * 3 + "1,0.5," + " " * (1 << 20) + "de\n0,0.1,Côte\n").encode("cp1252")
    )
    with pytest.raises(se.InputError, match="row 6, column 'country': the text is not UTF-8"):
        columns(path)
    assert columns(path, encoding="cp1252")["country"][-1] == "Côte"


@pytest.mark.parametrize(
    ("cells", "decimal", "expected"),
    [
        (["1.234,5", "1.234", "−2 €", "50%"], None, [1234.5, 1234, -2, 0.5]),
        (["$1,234.5", "1,234", "1e3", "-inf"], None, [1234.5, 1234, 1000, -np.inf]),
        (["1,234"], ",", [1.234]),
        (["1,234"], ".", [1234]),
    ],
)
def test_thousands_are_read_once_the_decimal_mark_is_certain(written, cells, decimal, expected):
    path = written("id\tx\n" + "".join(f"a\t{cell}\n" for cell in cells))
    assert columns(path, {"x": "number"}, decimal=decimal)["x"] == expected


@pytest.mark.parametrize("content", ["id\tx\na\t1,234\n", "id;x\na;1.234\n"])
def test_a_number_that_could_be_in_the_thousands_is_refused(written, content):
    with pytest.raises(se.InputError, match=r"row 2, column 'x': .* --decimal"):
        columns(written(content), {"x": "number"})


def test_json_values_may_change_type(written):
    path = written('{"x": 1, "k": 7}\n' * 60 + '{"k": "007", "x": 0.7}\n{"x": "2", "k": 7.0}\n')
    assert columns(path, {"x": "number", "k": "text"}) == {"x": [1] * 60 + [0.7, 2], "k": ["7"] * 60 + ["007", "7"]}


@pytest.mark.parametrize("cell", ['"[0.25, 0.75]"', "[0.25 0.75 ]", '"(0.25,0.75)"'])
def test_lists_in_text_are_scores(written, cell):
    assert columns(written(f"id,p\n1,{cell}\n"), {"p": "scores"}) == {"p": [[0.25, 0.75]]}


def test_parquet_keeps_narrow_types_and_big_ids(tmp_path):
    table = {
        "p": pa.array([0.1], pa.float32()),
        "id": [2**53 + 1],
        "y": [True],
        "k": pa.array(["a"]).dictionary_encode(),
    }
    parquet.write_table(pa.table(table), tmp_path / "p.parquet")
    (batch,) = read(tmp_path, {"p": "number", "id": "text", "y": "label", "k": "text"})
    assert batch.to_pylist() == [{"p": np.float32(0.1), "id": str(2**53 + 1), "y": "true", "k": "a"}]


def test_a_file_given_twice_is_refused(tmp_path, written):
    with pytest.raises(se.InputError, match="given twice"):
        read([written(CLEAN), tmp_path], KINDS)


def test_stopping_early_leaves_no_thread(written):
    before = threading.active_count()
    batches = read(written(CLEAN), KINDS)
    next(batches)
    batches.close()
    assert threading.active_count() == before
