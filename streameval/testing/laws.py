"""The laws. Each takes an empty accumulator and rows for it, and raises `AssertionError` if it is broken."""

import copy
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from streameval.compose.groups import Grouped
from streameval.core.accumulator import Accumulator, from_bytes, merge
from streameval.errors import InputError, MergeError, quietly
from streameval.metrics.regression import MAE, MSE
from streameval.storage.registry import classes_in
from streameval.testing.compare import assert_same, leaves
from streameval.testing.samples import ROWS, Sample, sample_for

Generator = np.random.Generator


def check_metric(metric: Any, *args: Any, seed: int = 0, rows: int = ROWS, **columns: Any) -> None:
    """Raise `AssertionError`, naming the law, unless an accumulator keeps the whole contract.

    The laws are split invariance, agreement of `update`, `step` and groups, identity, commutativity, associativity,
    weights as repeats, masks, no aliasing, no change after a rejected update or merge, and saving. Rows are made up
    unless you pass the arguments of an `update`, with a dozen rows or more. Where there are so many `rows` that scores
    are pooled, merges and weights may move a result as far as pooling does.

    >>> import streameval as se
    >>> class CubedError(se.MeanMetric):
    ...     def per_sample(self, y_true, y_pred):
    ...         return abs(y_pred - y_true) ** 3
    >>> check_metric(CubedError())
    """
    template = (metric() if isinstance(metric, type) else metric).empty()
    rng = np.random.default_rng(seed)
    sample = sample_for(template, args, columns, rng, rows)
    if len(sample) < 12:
        raise InputError(f"check_metric needs at least 12 rows, not {len(sample)}.")
    with quietly():
        for law in LAWS:
            if not (_keeps_order(template) and law in _NEED_ANY_ORDER):
                law(template, sample, rng)


def _keeps_order(accumulator: Any) -> bool:
    return "last" in accumulator.layers


def _parts(template: Any, sample: Sample, rng: Generator, count: int) -> list[Any]:
    cuts = np.sort(rng.choice(np.arange(1, len(sample)), count - 1, replace=False))
    return [sample[rows].feed(template.empty()) for rows in np.split(np.arange(len(sample)), cuts)]


def _pooling(sample: Sample) -> float:
    """The tolerance between two histograms that were filled in different ways."""
    return 1e-12 if len(sample) <= 2048 else 1e-4


def _agree(actual: Any, expected: Any, law: str, tolerance: float = 1e-12) -> None:
    assert_same(actual.compute(), expected.compute(), law, tolerance=tolerance)
    assert_same(actual.count, expected.count, f"{law} (count)")


def _refused(error: type[Exception], law: str, call: Callable[[], Any]) -> None:
    try:
        call()
    except error:
        return
    raise AssertionError(f"{law}: it was accepted, and should raise {error.__name__}")


def split_invariance(template: Any, sample: Sample, rng: Generator) -> None:
    whole = sample.feed(template.empty())
    for batches, reads in ((7, True), (min(len(sample), 500), False)):
        streamed = sample[:0].feed(template.empty())
        for rows in np.array_split(np.arange(len(sample)), batches):
            sample[rows].feed(streamed)
            if reads:
                streamed.compute()
        _agree(streamed, whole, f"Split invariance, in {batches} batches")


def one_way_in(template: Any, sample: Sample, rng: Generator) -> None:
    """However a batch comes in, it is read alike."""
    for rows in (sample, sample[:12]):
        expected = rows.feed(template.empty()).compute()
        assert_same(template.empty().step(*rows.args, **rows.columns), expected, "One way in: step")
        masked = tuple(
            np.ma.array(array, mask=np.arange(array.size) >= 12 * array.size // len(array)) for array in rows.args
        )
        few = Sample(masked, rows.columns).feed(template.empty())
        _agree(few, sample[:12].feed(template.empty()), "One way in: through the readers")
        if not template.layers:
            grouped = rows.feed(Grouped(template), group=np.zeros(len(rows), int))
            assert_same(grouped.compute()[0], expected, "One way in: a single group")
    if not template.layers:
        groups = rng.integers(3, size=len(sample))
        for group, result in sample.feed(Grouped(template), group=groups).compute().items():
            assert_same(result, sample[groups == group].feed(template.empty()).compute(), "One way in: several groups")


def identity(template: Any, sample: Sample, rng: Generator) -> None:
    full = sample.feed(template.empty())
    _agree(full.copy().merge(template.empty()), full, "Identity, merging an empty one")
    _agree(template.empty().merge(full), full, "Identity, merging into an empty one")
    full.reset()
    _agree(full, template, "Reset")
    _agree(sample[:9].feed(full), sample[:9].feed(template.empty()), "Use after reset")


def commutativity(template: Any, sample: Sample, rng: Generator) -> None:
    a, b = _parts(template, sample, rng, 2)
    _agree(merge([a, b]), merge([b, a]), "Commutativity")


def associativity(template: Any, sample: Sample, rng: Generator) -> None:
    a, b, c = _parts(template, sample, rng, 3)
    _agree(merge([merge([a, b]), c]), merge([a, merge([b, c])]), "Associativity", _pooling(sample))
    parts = _parts(template, sample, rng, 9)
    while len(parts) > 1:
        taken = parts.pop(rng.integers(len(parts)))
        parts[rng.integers(len(parts))].merge(taken)
    _agree(parts[0], sample.feed(template.empty()), "A merge tree against one accumulator", _pooling(sample))


def weights_as_repeats(template: Any, sample: Sample, rng: Generator) -> None:
    weights = rng.integers(4, size=len(sample))
    if "time" in sample.columns:  # it sets `now` whatever its weight
        weights[np.argmax(sample.columns["time"])] = 2
    weighted = sample[:5].feed(template.empty())  # unweighted and weighted batches mix
    weights[:5] = 1
    sample[5:].feed(weighted, sample_weight=weights[5:])
    repeated = sample[np.repeat(np.arange(len(sample)), weights)].feed(template.empty())
    assert_same(weighted.compute(), repeated.compute(), "Weights as repeats", tolerance=_pooling(sample))


def _spoiled(sample: Sample, rows: Any) -> Sample:
    last = sample.args[-1]
    spoiled = last.astype(last.dtype if last.dtype.kind == "f" else object)
    spoiled[rows] = np.nan
    return Sample((*sample.args[:-1], spoiled), sample.columns)


def masks(template: Any, sample: Sample, rng: Generator) -> None:
    mask = rng.random(len(sample)) < 0.7
    _agree(_spoiled(sample, ~mask).feed(template.empty(), mask=mask), sample[mask].feed(template.empty()), "Masks")


def no_aliasing(template: Any, sample: Sample, rng: Generator) -> None:
    expected, buffers, weights = sample.feed(template.empty()), sample[:], np.ones(len(sample))
    plain, weighted = buffers.feed(template.empty()), buffers.feed(template.empty(), sample_weight=weights)
    for array in (*buffers.args, *buffers.columns.values()):
        array[:] = array[0]
    weights[:] = np.arange(len(weights))
    for accumulator in (plain, weighted):
        _agree(accumulator, expected, "Refilling the caller's buffers", _pooling(sample))
    before = copy.deepcopy(plain.compute())
    for _, value in leaves(plain.compute()):
        if isinstance(value, np.ndarray) and value.flags.writeable:
            value[...] = 7
    assert_same(plain.compute(), before, "Editing a result")
    makers: list[Callable[[Any], Any]] = [Accumulator.copy, copy.deepcopy, lambda other: template.empty().merge(other)]
    for make in makers:
        source = sample.feed(template.empty())
        sample[:11].feed(make(source))
        _agree(source, expected, "Updating a copy or a merge")
        made = make(source)
        sample[:11].feed(source)
        _agree(made, expected, "Updating the source of a copy or a merge")


def all_or_nothing(template: Any, sample: Sample, rng: Generator) -> None:
    accumulator = sample.feed(template.empty())
    before, late = accumulator.to_bytes(), np.arange(len(sample)) > len(sample) // 2  # several: some may be ignored
    updates = {
        "A negative weight": lambda: sample.feed(accumulator, sample_weight=np.where(late, -1, 1)),
        "An infinite weight": lambda: sample.feed(accumulator, sample_weight=np.where(late, np.inf, 1)),
        "A short mask": lambda: sample.feed(accumulator, mask=late[1:]),
    }
    if not all(reader.omit for reader in template.plan.readers):
        updates["A missing value"] = lambda: _spoiled(sample, late).feed(accumulator)
    for name, update in updates.items():
        _refused(InputError, name, update)
    _refused(MergeError, "Merging with itself", lambda: accumulator.merge(accumulator))
    _refused(MergeError, "Merging another metric", lambda: accumulator.merge(MAE() if type(template) is MSE else MSE()))
    if _keeps_order(template):
        _refused(MergeError, "Merging two LastN", lambda: accumulator.merge(accumulator.copy()))
    if accumulator.to_bytes() != before:
        raise AssertionError("All or nothing: a rejected update or merge changed the state")


def saving(template: Any, sample: Sample, rng: Generator) -> None:
    def through_state_dict(source: Any) -> Any:
        target = sample[:3].feed(template.empty())
        target.load_state_dict(source.state_dict())
        return target

    ways = [lambda source: from_bytes(source.to_bytes()), through_state_dict]
    if _pickles(list(classes_in(template).values())):
        ways.append(lambda source: pickle.loads(pickle.dumps(source)))
    expected = sample.feed(template.empty())
    for reload in ways:
        for cut in (0, len(sample) // 2):
            loaded = reload(sample[:cut].feed(template.empty()))
            _agree(sample[cut:].feed(loaded), expected, "Saving, loading and continuing")
            _agree(template.empty().merge(loaded), expected, "Merging what was loaded")


def _pickles(classes: list[type]) -> bool:
    try:
        pickle.dumps(classes)
    except (pickle.PicklingError, AttributeError):  # pickle finds a class by its name, so not one made in a function
        return False
    return True


LAWS = (
    split_invariance,
    one_way_in,
    identity,
    commutativity,
    associativity,
    weights_as_repeats,
    masks,
    no_aliasing,
    all_or_nothing,
    saving,
)
_NEED_ANY_ORDER = (commutativity, associativity, weights_as_repeats)  # the last N rows depend on order, not on weight
