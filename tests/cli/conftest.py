import pytest

from tests.support.optional import library


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command in this process, in a temporary folder."""
    runner = library("typer.testing").CliRunner()
    from streameval.cli.commands import app

    monkeypatch.chdir(tmp_path)
    return lambda *words, **options: runner.invoke(app, list(map(str, words)), catch_exceptions=False, **options)
