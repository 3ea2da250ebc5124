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
