"""Side-by-side timings. Every library gets one core, unless THREADS=default is set."""

import os

if os.environ.get("THREADS") != "default":
    for _name in (
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "POLARS_MAX_THREADS",
        "RAYON_NUM_THREADS",
    ):
        os.environ[_name] = "1"
