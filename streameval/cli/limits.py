"""Limits such as "auroc>=0.9"."""

import math
import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from streameval.errors import InputError
from streameval.tables.names import folded, nearest
from streameval.tables.problems import listed, quoted

_SIGNS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_LIMIT = re.compile(r"([^<>=]+)([<>]=?)\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*")


@dataclass(frozen=True)
class Limit:
    metric: str
    sign: str
    bound: float

    @classmethod
    def of(cls, text: str) -> "Limit":
        if not (found := _LIMIT.fullmatch(text)):
            raise InputError(f'--require {quoted(text)} is not a limit. Write it in quotes, as in "auroc>=0.9".')
        return cls(folded(found[1]), found[2], float(found[3]))

    def __str__(self) -> str:
        return f"{self.metric}{self.sign}{self.bound:.15g}"

    def check(self, names: Sequence[str]) -> None:
        if self.metric not in ["count", *map(folded, names)]:
            hint = nearest(self.metric, names) or f" There are {listed(['count', *dict.fromkeys(names)], 30)}."
            raise InputError(f"--require: there is no metric {quoted(self.metric)}.{hint}")

    def judge(self, values: Mapping[str, float]) -> tuple[float, bool]:
        """The metric's value, and whether it meets the limit. One that is undefined or absent does not."""
        value = next((value for name, value in values.items() if folded(name) == self.metric), math.nan)
        return value, bool(_SIGNS[self.sign](value, self.bound))
