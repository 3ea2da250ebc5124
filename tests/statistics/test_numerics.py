from decimal import Decimal, localcontext

import numpy as np

from streameval import numerics
from streameval.jit import Kernel


@Kernel
def apply(values, out):
    for i in range(len(values)):
        out[0, i], out[1, i], out[2, i] = numerics.exp(-values[i]), numerics.log(values[i]), numerics.log1p(values[i])


def test_exp_and_log_are_within_two_ulp():
    rng = np.random.default_rng(0)
    values = np.r_[
        10.0 ** rng.uniform(-300, 300, 50_000), rng.uniform(0, 700, 50_000), 1 + rng.normal(0, 1e-3, 50_000), 1
    ]
    out = np.empty((3, len(values)))
    apply(values, out)
    np.testing.assert_array_max_ulp(out, [np.exp(-values) * (values <= 707), np.log(values), np.log1p(values)], 2)


@Kernel
def gaps(first, second, out):
    for i in range(len(out)):
        out[i] = numerics.log1p_gap(first[i], second[i])


def test_a_gap_between_logarithms_is_within_a_few_ulp():
    rng = np.random.default_rng(1)
    ends = [np.nextafter(-1, 0), -0.5, 0, 1e-300, 1, np.finfo(float).max]
    x = np.r_[10.0 ** rng.uniform(-12, 300, 300), rng.uniform(-0.6, 9, 900)]
    y = np.r_[rng.permutation(x[:600]), x[600:] * (1 + rng.normal(size=600) * 10.0 ** rng.uniform(-14, -1, 600))]
    x, y = np.r_[x, np.repeat(ends, len(ends))], np.r_[y, np.tile(ends, len(ends))]
    with localcontext(prec=340):
        exact = [float(((1 + Decimal(a)) / (1 + Decimal(b))).ln()) for a, b in zip(x, y, strict=True)]
    out = np.empty(len(x))
    gaps(x, y, out)
    np.testing.assert_allclose(out, exact, rtol=1e-15)
