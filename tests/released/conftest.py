import json
import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Unpacks what 0.1 stored into the current folder, and gives what 0.1 itself read from it."""
    with tarfile.open(Path(__file__).with_name("stored.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())
