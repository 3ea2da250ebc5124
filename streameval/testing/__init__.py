"""The laws that every accumulator obeys, as a check for your own metrics. The library's own tests use it too."""

from streameval.testing.compare import assert_same
from streameval.testing.laws import check_metric

__all__ = ["assert_same", "check_metric"]
