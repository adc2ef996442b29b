import pytest


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("genclf.cli.reading.delimited.PLAIN_BYTES", 2000)
    for reader in ("delimited", "parquet"):
        monkeypatch.setattr(f"genclf.cli.reading.{reader}.BATCH_ROWS", 50)
