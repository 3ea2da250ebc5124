"""Every example and every code block of the manual runs, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.catalogue import CLASSES
from tests.support.optional import library, program

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SERVICES = ("fastapi_service.py", "kafka_consumer.py")  # run by monitoring/test_services.py
EXAMPLES = [path for path in sorted(ROOT.glob("examples/*.py")) if path.name not in SERVICES]
OPTIONAL = ("torch", "lightning", "transformers", "dask", "pyspark")


def run(command, source, folder):
    for name in OPTIONAL:
        if re.search(rf"^\s*(import|from) {name}\b", source, re.M):
            library(name)
    if "import pyspark" in source or "from pyspark" in source:
        program("java")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"MPLBACKEND": "Agg", "PATH": path}
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300, check=False
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    assert "UndefinedMetricWarning" not in done.stderr


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_the_example_runs(example, tmp_path):
    run([sys.executable, example], example.read_text(), tmp_path)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if re.search("```(python|sh)\n", page.read_text())], ids=lambda path: path.name
)
def test_the_pages_code_runs(page, tmp_path):
    """As one script, in order. Blocks marked `console` are commands that install or serve, and are not run."""
    parts = []
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.M | re.S):
        parts.append(
            code if language == "python" else f"__import__('subprocess').run(['bash', '-ec', {code!r}], check=True)\n"
        )
    (tmp_path / "page.py").write_text("".join(parts))
    run([sys.executable, "page.py"], "".join(parts), tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_pages_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_reference_names_every_accumulator():
    text = "".join((ROOT / "docs" / f"{name}.md").read_text() for name in ("metrics", "contract"))
    assert [name for name in CLASSES if f"`{name}" not in text] == []
