"""What `help` says of each option, and what an unknown keyword is told."""

import difflib
import inspect
import re
import textwrap
from collections.abc import Iterable
from typing import Any

from streameval.errors import UnknownKeywordError

_TRUTH_FIRST = "Truth comes first: update(y_true, y_pred)"
# Other libraries' keywords, and those that belong to a wrapper.
_ADVICE = {
    "task": "Options say what the task is: none for binary, num_classes= for multiclass, num_labels= for multilabel",
    "preds": f"Use y_pred=. {_TRUTH_FIRST}",
    "input": f"Use y_pred=. {_TRUTH_FIRST}",
    "y_score": "Use y_pred=",
    "target": f"Use y_true=. {_TRUTH_FIRST}",
    "weight": "Use sample_weight= in update()",
    "weights": "Use sample_weight= in update()",
    "top_k": "Use TopKAccuracy(k=...)",
    "squared": "Use MSE or RMSE",
    "thresholds": "Use max_bins= or exact=True, or nothing",
    "labels": "Use classes=",
    "validate_args": "Batches are always validated",
    "group": "Wrap it in Grouped",
    "time": "Wrap it in a Window or Decayed",
}


def unknown_keyword(call: str, keyword: str, known: Iterable[str]) -> UnknownKeywordError:
    known = list(known)
    near = difflib.get_close_matches(keyword, known, 1)
    advice = _ADVICE.get(keyword) or (f"Did you mean {near[0]}=? It" if near else "It") + f" takes {', '.join(known)}"
    return UnknownKeywordError(f"{call}() has no keyword {keyword}=. {advice}.")


def explained(error: TypeError, call: str, given: Iterable[str], known: Iterable[str]) -> TypeError:
    """A better error, if Python's is about one of the `given` keywords. Python's names whichever base class saw it."""
    found = re.search(r"unexpected keyword argument '(\w+)'", str(error))
    return unknown_keyword(call, found[1], known) if found and found[1] in given else error


def with_options(cls: Any, names: Iterable[str]) -> str | None:
    """The class's docstring, followed by the `option_help` that it and its bases have for these options."""
    texts = {name: text for base in reversed(cls.__mro__) for name, text in vars(base).get("option_help", {}).items()}
    wrapper = textwrap.TextWrapper(116, initial_indent="    ", subsequent_indent="        ")
    lines = [wrapper.fill(f"{name}: {texts[name]}") for name in names if name in texts]
    if not cls.__doc__ or not lines:
        return cls.__doc__  # type: ignore[no-any-return]
    return "\n".join([inspect.cleandoc(cls.__doc__), "", "Options:", *lines])
