"""The `streameval` command. Its libraries are imported when a command needs them, so that `--help` is quick."""

import importlib.util
import sys

_LIBRARIES = ("typer", "rich", "pyarrow", "jinja2", "charset_normalizer", "prometheus_client")


class _WithoutPandas:
    """Arrow imports pandas at its first conversion if it can, which takes longer than evaluating a small file."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("The streameval command runs without pandas.", name=name)


def main() -> None:
    if missing := [name for name in _LIBRARIES if importlib.util.find_spec(name) is None]:
        advice = 'In a clone of streameval, run: pip install ".[cli]"'
        print(f"Error: the command line needs {', '.join(missing)}. {advice}", file=sys.stderr)
        sys.exit(2)
    sys.meta_path.insert(0, _WithoutPandas())
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    from streameval.cli.commands import app

    app(prog_name="streameval")
