"""The classes that saved state may name, and how their options are written down."""

import datetime
import enum
import math
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from streameval.errors import FormatError

T = TypeVar("T", bound=type)
_classes: dict[str, type] = {}
_names: dict[type, str] = {}


def register(cls: T, name: str | None = None) -> T:
    """Let saved state name this class. Defining a metric registers it as "module.ClassName".

    Call this to give it a name that survives a move, or to open states saved under its old name.
    """
    if name is None:
        module = cls.__module__.replace("__mp_main__", "__main__")
        name = cls.__name__ if module.startswith("streameval.") else f"{module}.{cls.__qualname__}"
    _classes[name], _names[cls] = cls, name
    return cls


def classes_in(value: Any) -> dict[str, type]:
    """The classes that an accumulator is made of, by their saved names."""
    classes: dict[str, type] = {}
    describe(value, classes)
    return {name: cls for name, cls in classes.items() if not name.startswith("#")}


def describe(value: Any, classes: dict[str, Any] | None = None) -> Any:
    """An accumulator's class and options, or any option or key, as JSON values and arrays."""
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) in _names:
        if classes is not None:
            classes[_names[type(value)]] = type(value)
        saved = (item for item in value.given_options.items() if item[0] not in value.local_options)
        options = {key: describe(item, classes) for key, item in saved}
        return {"class": _names[type(value)], "options": options}
    if isinstance(value, enum.Enum) and isinstance(value, str | int):
        return value.value
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiub":
        return value.astype({"f": np.float64, "b": np.bool_}.get(value.dtype.kind, np.int64))
    if isinstance(value, list):
        return [describe(item, classes) for item in value]
    if isinstance(value, tuple):
        return {"tuple": describe(list(value), classes)}
    if isinstance(value, Mapping):
        return {"dict": [[describe(key, classes), describe(item, classes)] for key, item in value.items()]}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, datetime.date):
        return {"datetime" if isinstance(value, datetime.datetime) else "date": value.isoformat()}
    if classes is not None:  # for pickle, which carries the value itself
        name = f"#{len(classes)}"
        classes[name] = value
        return {"beside": name}
    raise FormatError(f"Cannot save {value!r}: options and labels must be numbers, text, dates, or lists of those.")


def build(value: Any, classes: Mapping[str, type]) -> Any:
    """The reverse of `describe`. Accumulators come back empty."""
    if isinstance(value, list):
        return [build(item, classes) for item in value]
    if isinstance(value, np.ndarray):
        return value.copy()
    if not isinstance(value, dict):
        return value
    if "class" in value:
        cls = classes.get(value["class"]) or _classes.get(value["class"])
        if cls is None:
            raise FormatError(
                f"The state holds a {value['class']!r}, which is not defined here. Import the module that defines it, "
                f"or call streameval.register(TheClass, {value['class']!r})."
            )
        return cls(**{key: build(item, classes) for key, item in value["options"].items()})
    if "beside" in value:
        return classes[value["beside"]]
    ((kind, content),) = value.items()
    return _PLAIN[kind](build(content, classes))


_PLAIN: dict[str, Any] = {
    "float": float,
    "tuple": tuple,
    "dict": dict,
    "bytes": bytes.fromhex,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
}
