import gc
import subprocess
import sys
import weakref
from decimal import Decimal

import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se
from streameval.inputs.containers import to_column
from tests.support.optional import library

rng = np.random.default_rng(0)
Y = rng.integers(2, size=200)
P = (rng.integers(1, 40, size=200) + 20 * Y) / 64  # exact in every float dtype
W = rng.integers(5, size=200)
EXPECTED = {"f1": sk.f1_score(Y, P > 0.5), "auroc": sk.roc_auc_score(Y, P), "mse": sk.mean_squared_error(Y, P)}


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1)


CONTAINERS = {
    "list": lambda a: a.tolist(),
    "tuple": lambda a: tuple(a.tolist()),
    "list of NumPy scalars": list,
    "decimals": lambda a: [Decimal(v) for v in a.tolist()],
    "objects": lambda a: a.astype(object),
    "column": lambda a: a[:, None],
    "strided": lambda a: np.repeat(a, 2)[::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    "masked, with nothing masked": np.ma.masked_array,
    "torch": lambda a: library("torch").from_numpy(a),
    "torch with gradients": lambda a: library("torch").tensor(a * 1.0, requires_grad=True) * 1,
    "torch bfloat16": lambda a: library("torch").from_numpy(a).bfloat16(),
    "torch float16": lambda a: library("torch").from_numpy(a).half(),
    "list of tensors": lambda a: list(library("torch").tensor(a * 1.0, requires_grad=True)),
    "jax": lambda a: library("jax.numpy").asarray(a),
    "jax bfloat16": lambda a: library("jax.numpy").asarray(a, "bfloat16"),
    "pandas": lambda a: library("pandas").Series(a, index=np.arange(len(a))[::-1]),
    "pandas frame": lambda a: library("pandas").DataFrame(a),
    "pandas nullable": lambda a: library("pandas").Series(a).convert_dtypes(),
    "pandas on Arrow": lambda a: library("pandas").Series(a).convert_dtypes(dtype_backend="pyarrow"),
    "pandas categorical": lambda a: library("pandas").Series(a, dtype="category"),
    "polars": lambda a: library("polars").Series(a),
    "polars frame": lambda a: library("polars").DataFrame(a),
    "arrow": lambda a: library("pyarrow").array(a),
    "arrow chunks": lambda a: library("pyarrow").chunked_array([a[:7], a[7:]]),
    "arrow dictionary": lambda a: library("pyarrow").array(a).dictionary_encode(),
}


def metrics(**options):
    return se.MetricSet([se.F1(**options), se.AUROC(**options), se.MSE(**options)])


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_gives_the_same_values(name):
    convert, streamed = CONTAINERS[name], metrics()
    for start in range(0, 200, 40):
        streamed.update(convert(Y[start : start + 40]), convert(P[start : start + 40]))
    assert streamed.compute() == pytest.approx(EXPECTED, rel=1e-12)
    weighted = se.AUROC().step(convert(Y), convert(P), sample_weight=convert(W), mask=convert((W != 1) * 1))
    assert weighted == pytest.approx(sk.roc_auc_score(Y, P, sample_weight=W * (W != 1)), rel=1e-12)


@pytest.mark.parametrize("dtype", list("?bBhHiIlLefdg"))
def test_every_real_dtype_gives_the_same_values(dtype):
    scores = P.astype(dtype) if np.dtype(dtype).kind == "f" else P
    streamed = metrics()
    streamed.update(Y.astype(dtype), scores)
    assert streamed.compute() == pytest.approx(EXPECTED, rel=1e-12)


def test_scalars_are_one_row():
    streamed = metrics()
    for y, p in zip(Y.tolist(), P.tolist(), strict=True):
        streamed.update(y, p)
    assert (streamed.compute(), streamed.count) == (pytest.approx(EXPECTED, rel=1e-12), 200)
    assert se.Accuracy(classes=["a", "b", "c"]).step("c", [0.1, 0.2, 0.7]) == 1


WITH_NULLS = {
    "list": list,
    "objects": lambda v: np.array(v, object),
    "pandas": lambda v: library("pandas").array(v),
    "pandas categorical": lambda v: library("pandas").Series(v, dtype="category"),
    "pandas on Arrow": lambda v: library("pandas").Series(v).convert_dtypes(dtype_backend="pyarrow"),
    "polars": lambda v: library("polars").Series(v),
    "arrow": lambda v: library("pyarrow").array(v),
}


@pytest.mark.parametrize("labels", [(0, 1), (False, True), ("no", "yes")], ids=str)
@pytest.mark.parametrize("name", WITH_NULLS)
def test_nulls_raise_or_are_omitted(name, labels):
    no, yes = labels
    y, p = WITH_NULLS[name]([yes, None, no, yes, yes]), WITH_NULLS[name]([0.9, 0.8, 0.7, None, 0.2])
    options = {"neg_label": no, "pos_label": yes} if yes == "yes" else {}
    with pytest.raises(se.InputError, match=r"y_true has a missing value \(\w+\) in row 1"):
        se.Recall(**options).update(y, p)
    recall = se.Recall(nan_policy="omit", **options)
    assert (recall.step(y, p), recall.count, recall.omitted) == (0.5, 3, 2)


@pytest.mark.parametrize("name", ["list", "pandas", "polars", "arrow"])
def test_a_null_does_not_round_large_integer_labels(name):
    big = 2**53
    labels = WITH_NULLS[name]([big, big + 1, None])
    assert se.Accuracy(classes=[big, big + 1], nan_policy="omit").step(labels, [big + 1] * 3) == 0.5


def test_categorical_columns_are_read_by_label_and_not_by_code():
    pandas, polars = library("pandas"), library("polars")
    y = pandas.Categorical(["a", "b", "b"], categories=["unused", "b", "a"])
    for dtype in (polars.Categorical, polars.Enum(["b", "a"])):
        assert se.Accuracy(classes=["a", "b"]).step(y, polars.Series(["a", "b", "a"], dtype=dtype)) == 2 / 3


def test_class_scores_as_columns_or_lists():
    scores, arrow = np.array([[0.1, 0.9], [0.8, 0.2], [0.3, 0.7]]), library("pyarrow")
    forms = [
        library("pandas").DataFrame(scores),
        library("polars").DataFrame(scores),
        arrow.table(list(scores.T), ["a", "b"]),
    ]
    forms += [make(scores.tolist()) for make in (arrow.array, library("polars").Series, library("pandas").Series)]
    assert [se.Accuracy(num_classes=2).step([1, 0, 0], form) for form in forms] == [2 / 3] * 6


def test_a_masked_arrays_mask_is_honoured():
    y, p = np.ma.masked_invalid([0, np.nan, 0, 0]), np.ma.masked_greater([1, 5, 3, 900], 100)
    mse = se.MSE()
    assert (mse.step(y, p), mse.count) == (5, 2)
    scores = np.ma.masked_invalid([[0.9, 0.1], [np.nan, 0.5]])
    assert se.Accuracy(num_classes=2).step([0, 1], scores) == 1


@pytest.mark.parametrize("name", ["torch", "torch with gradients", "jax", "pandas", "polars", "arrow"])
def test_no_copy_is_made_where_none_is_needed(name):
    data = CONTAINERS[name](P)
    assert np.shares_memory(to_column(data, "").values, to_column(data, "").values)


def test_no_tensor_or_graph_is_kept():
    torch = library("torch")
    holders = [se.AUROC(), se.LastN(se.MSE(), 500), se.Window(se.MSE(), "1h")]
    scores = torch.rand(200, requires_grad=True) * 1
    alive, base = weakref.ref(scores), np.array(P)
    buffer = weakref.ref(base)
    for holder in holders * 3:
        holder.update(Y, scores)
        holder.update(Y, base)
    grouped = se.Grouped(se.MSE())
    grouped.update(Y, base, group=Y)
    del scores, base
    gc.collect()
    assert (alive(), buffer()) == (None, None)


def test_importing_and_updating_imports_no_other_library():
    code = "import sys, streameval as se; se.AUROC().update([0, 1], [1, 2]); print(*sys.modules)"
    loaded = set(
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    )
    assert not loaded & {"torch", "jax", "pandas", "polars", "pyarrow", "matplotlib", "sklearn", "prometheus_client"}
