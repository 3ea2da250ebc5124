"""Tests of optional libraries and programs are skipped where those are missing, except in CI, where they fail."""

import importlib
import os
import shutil

import pytest

STRICT = os.environ.get("STREAMEVAL_REQUIRE_ALL") == "1"


def library(name):
    return importlib.import_module(name) if STRICT else pytest.importorskip(name)


def program(name):
    path = shutil.which(name)
    if path is None:
        if STRICT:
            pytest.fail(f"{name} is not on PATH")
        pytest.skip(f"{name} is not on PATH", allow_module_level=True)
    return path
