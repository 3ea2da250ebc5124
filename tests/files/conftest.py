import pytest


@pytest.fixture(params=[None, 700], ids=["one block", "many blocks"])
def blocks(request, monkeypatch):
    """Runs a test twice: as users do, and with blocks of a few rows and a sample of the first ten."""
    if request.param:
        monkeypatch.setattr("streameval.tables.text.BLOCK_BYTES", request.param)
        monkeypatch.setattr("streameval.tables.text.HEAD_BYTES", 1024)
        monkeypatch.setattr("streameval.tables.parquet.BLOCK_VALUES", 90)
        for module in ("header", "jsonl", "parquet", "reader"):
            monkeypatch.setattr(f"streameval.tables.{module}.SAMPLE_ROWS", 10)
