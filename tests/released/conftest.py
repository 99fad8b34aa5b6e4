import json
import tarfile
from pathlib import Path

import pytest


def unpack(archive, folder):
    with tarfile.open(Path(__file__).with_name(archive)) as files:
        files.extractall(folder, filter="data")
    return json.loads((folder / "expected.json").read_text())


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Unpacks what commit 005a905 stored into the current folder, and gives what that commit itself read from it."""
    monkeypatch.chdir(tmp_path)
    return unpack("stored.tar.xz", tmp_path)


@pytest.fixture
def stored_later(tmp_path, monkeypatch):
    """The same for commit 4679e87."""
    monkeypatch.chdir(tmp_path)
    return unpack("stored-4679e87.tar.xz", tmp_path)
