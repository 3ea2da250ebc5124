"""The `streameval` command. Its libraries are imported when a command needs them, so that `--help` is quick."""

import atexit
import gc
import importlib.util
import sys

_LIBRARIES = ("typer", "rich", "pyarrow", "jinja2", "chardet", "prometheus_client")


class _Unwanted:
    """Arrow imports pandas if it can, and numba SciPy. Neither is used, and each adds to the time of every run."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name in ("pandas", "scipy"):
            raise ModuleNotFoundError(f"The streameval command runs without {name}.", name=name)


def main() -> None:
    if missing := [name for name in _LIBRARIES if importlib.util.find_spec(name) is None]:
        advice = 'In a clone of streameval, run: pip install ".[cli]"'
        print(f"Error: the command line needs {', '.join(missing)}. {advice}", file=sys.stderr)
        sys.exit(2)
    sys.meta_path.insert(0, _Unwanted())
    atexit.register(gc.freeze)  # or Python would walk all of numba's objects on its way out
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    from streameval.cli.commands import app

    app(prog_name="streameval")
