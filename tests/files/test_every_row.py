"""No row is dropped, repeated or altered without a word."""

import datetime as dt
import uuid
from decimal import Decimal

import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se
from tests.files.samples import assert_values, binary, binary_values, multiclass, pa, parquet, part, save

# isort: split
from streameval.files import Evaluation, evaluate, read

DATA = binary()
Y, P = DATA["label"], DATA["score"]


@pytest.fixture
def run(tmp_path):
    def evaluated(text, truth="y", pred="p", **options):
        (tmp_path / "p.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return evaluate(tmp_path / "p.csv", truth=truth, pred=pred, **options)

    return evaluated


def scored(path, **options):
    return evaluate(path, truth="label", pred="score", **options)


@pytest.mark.parametrize(
    ("rows", "truth", "pred"),
    [
        ("2,0 1,2 0,1 0,0 1,1 0,1 2,2 0,1", "0", "1"),
        ("0,1 1,1 0,0", "0", "1"),
        ("0,0.3 0,1 1,0.8", "0", "1"),
        ("0,0.3 1,0.8", "label", "score"),
        ("a,cat,dog b,dog,dog c,cat,cat", "cat", "dog"),
        ("1,0.5 y,p 0,0.1 1,0.7", "y", "p"),
    ],
)
def test_a_missing_header_is_refused(run, rows, truth, pred):
    with pytest.raises(se.InputError, match="header is missing"):
        run(rows.replace(" ", "\n"), truth, pred)


@pytest.mark.parametrize("text", [",0,1\n0,0,1\n1,1,1\n,0,1\n", "0,1\n0,0.9\n1,1.0\n"])
def test_pandas_numbered_columns_are_a_header(run, text):
    result = run(text, "0", "1")
    assert (result.count, result.metrics["accuracy"].compute()) == (2, 0.5)


def test_rows_that_are_not_data_are_counted_through_saving_and_merging(run, tmp_path):
    text = "Scores\nRun 5\ny,p\n1,0.9\n,\n\ufeffY,P\n0,0.2\nTotal,1.1\n"
    run(text).save(tmp_path / "a.state")
    total = Evaluation.load(tmp_path / "a.state").merged(run(text))
    assert (total.count, total.passed_over) == (4, {"titles": 4, "headers": 2, "totals": 2, "blank": 2})
    with pytest.warns(UserWarning, match="repeated headers: 1"):
        list(read(tmp_path / "p.csv", {"y": "label", "p": "number"}))


def test_a_joined_file_with_its_columns_swapped_is_refused(run):
    with pytest.raises(se.InputError, match=r"row 4: .* another order"):
        run("y,p\na,b\nc,c\np,y\na,a\n", task="multiclass")


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/hoodie.properties", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("given", [".", "t", "t/data", "t/data/part-0.parquet"])
def test_table_formats_are_refused(tmp_path, log, given):
    save(tmp_path / "t/data/part-0.parquet", DATA)
    save(tmp_path / "t" / log, {})
    with pytest.raises(se.InputError, match="its own library"):
        scored(tmp_path / given)


def test_a_folders_files_are_read_once_or_named(tmp_path):
    for name, rows in (("t/part-0.csv", slice(100)), ("t/000000_0", slice(100, 200)), ("x/a.csv", slice(200, None))):
        save(tmp_path / name, part(DATA, rows))
    for name in ("part-0.csv.bak", "extra.txt"):
        save(tmp_path / "t" / name, DATA)
    (tmp_path / "t/more").symlink_to(tmp_path / "x")
    (tmp_path / "t/loop").symlink_to(tmp_path / "t")
    result = scored(tmp_path / "t")
    assert_values(result.metrics, binary_values(Y, P))
    assert any("'extra.txt', 'loop', 'part-0.csv.bak'" in note for note in result.notes)


def test_parquet_values_are_as_written(tmp_path):
    key, day = uuid.UUID(int=7), dt.datetime(9999, 12, 31, tzinfo=dt.UTC)
    table = {"d": pa.array([Decimal("0.3")], pa.decimal128(38, 18)), "t": [day], "u": pa.array([key.bytes], pa.uuid())}
    (folder := tmp_path / "a%3Ab=c%20d").mkdir()
    parquet.write_table(pa.table(table), folder / "p.parquet", use_deprecated_int96_timestamps=True)
    (batch,) = read(tmp_path, {"d": "number", "t": "time", "u": "text", "a:b": "text"})
    assert batch.to_pylist() == [{"d": 0.3, "t": day, "u": str(key), "a:b": "c d"}]


def test_parquet_checksums_are_verified(tmp_path):
    path, table = tmp_path / "p.parquet", pa.table({"label": P, "score": P})
    parquet.write_table(table, path, write_page_checksum=True, compression="none", use_dictionary=False)
    data = path.read_bytes()
    path.write_bytes(data[:1000] + bytes(512) + data[1512:])
    with pytest.raises(se.InputError, match="damaged"):
        scored(path)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("cat,0 dog,1", {"task": "multiclass"}, "names and the numbers"),
        ("cat,0 dog,1", {"pos_label": "cat"}, "numbers of classes"),
        ("cat,L0 dog,L1 cat,L0 dog,L1", {"task": "multiclass"}, "two sets of names"),
        ("a|b,a a,a b,b", {}, "several labels"),
        ("a,a;b a,a b,b", {"task": "multiclass"}, "several labels"),
    ],
)
def test_labels_that_look_mistaken_are_refused_until_confirmed(run, rows, options, message):
    text = "y,p\n" + rows.replace(" ", "\n")
    with pytest.raises(se.InputError, match=message):
        run(text, **options)
    assert run(text, pred_holds="scores" if "pos_label" in options else "labels", **options).count == len(rows.split())


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_short_first_part_does_not_decide_the_task(tmp_path, suffix):
    data = {"label": np.array([0, 1, 2.5, 7.25]), "score": np.array([0.1, 0.8, 2, 9])}
    for name, rows in (("a", slice(2)), ("b", slice(2, None))):
        save(tmp_path / f"{name}.{suffix}", part(data, rows))
    assert_values(scored(tmp_path).metrics, {"mse": sk.mean_squared_error(*data.values())})


def test_score_columns_pair_with_the_listed_classes_by_name(tmp_path):
    columns, scores = multiclass()
    path, classes = save(tmp_path / "p.csv", columns), ["cat", "dog", "fox"]
    result = evaluate(path, truth="label", pred=["p_dog", "p_fox", "p_cat"], classes=classes)
    assert_values(result.metrics, {"log_loss": sk.log_loss(columns["number"], scores)})


def test_a_header_in_another_encoding_points_to_the_option(run):
    text = "标签,分数\n1,0.9\n0,0.2\n".encode("gbk")
    with pytest.raises(se.InputError, match="--encoding"):
        run(text, "标签", "分数")
    assert run(text, "标签", "分数", encoding="gbk").count == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("rows", [2, 40_000])
def test_text_that_is_nothing_like_prose_keeps_its_encoding(run, encoding, rows):
    key = "€§¶†中😀" * 2
    assert run(("y,p,g\n" + f"1,1,{key}\n" * rows).encode(encoding), by="g").groups.keys() == [key]


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize("word", ["Total", "SUM:", '"Grand total"', "Subtotal", "Sub-total east", "East Total"])
@pytest.mark.parametrize("before", [2, 1500])
def test_totals_among_the_rows_are_refused_until_an_option_decides(run, word, before):
    text = "id,y,p\n" + "consumer,1.5,2\n" * before + f"{word},30,40\n" + "b,2.5,2\n" * 200 + "Total,500,400\n"
    with pytest.raises(se.InputError, match=f"row {before + 2}: .*--totals omit"):
        run(text, task="regression")
    result = run(text, task="regression", totals="omit")
    assert (result.count, result.passed_over["totals"], result.metrics["mae"].compute()) == (before + 200, 2, 0.5)
    assert run(text, task="regression", totals="keep").count == before + 202


def test_a_class_named_total_is_data(run):
    assert run("y,p\ntotal,tax\ndate,total\ntax,tax\ntotal,total\n").count == 4


@pytest.mark.parametrize("copy", ["p.parquet", "p.csv.gz", "p.snappy.parquet"])
def test_one_table_in_two_formats_is_refused_in_a_folder_and_noted_by_name(tmp_path, copy):
    paths = [save(tmp_path / name, DATA) for name in ("p.csv", copy)]
    with pytest.raises(se.InputError, match="two formats"):
        scored(tmp_path)
    assert any("count twice" in note for note in scored(paths).notes)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("shift", range(4))
def test_a_sample_that_stops_inside_a_character_keeps_its_encoding(run, encoding, shift):
    key = "😀" * 1000
    text = " " * shift + "y,p,g\n" + f"1,1,{key}\n" * 300
    assert run(text.encode(encoding), by="g").groups.keys() == [key]


def test_utf_8_may_follow_a_megabyte_of_ascii(run):
    result = run("y,p,g\n" + "1,0.5,a\n" * 140_000 + "0,0.5,é\n", by="g")
    assert (result.groups.keys(), result.file_notes) == (["a", "é"], [])


@pytest.mark.parametrize("key", ["é", "€", "café", "5 €", "Straße"])
@pytest.mark.parametrize("end", ["", "\r\n"])
def test_one_character_shows_windows_1252(run, key, end):
    assert run(f"y,p,g\n1,1,{key}{end}".encode("cp1252"), by="g").groups.keys() == [key]


def test_text_that_is_thick_with_control_characters_is_read_as_utf_8(run):
    assert run("y,p\n" + "1,0.9\n" * 20 + "\x1a").count == 20
    assert run("y,p\n1,0.9\n\x1a").count == 1
