import json

import pytest
from typer.testing import CliRunner

from detente.cli.main import app
from detente.envs.errors import InputError


def replay(*arguments):
    return CliRunner().invoke(app, ["replay", *map(str, arguments)], catch_exceptions=False).output


def test_it_picks_a_game_and_never_writes_over_one(tmp_path):
    games = [
        {"phases": [{"name": name, "state": {"units": {"ITALY": ["A ROM"]}, "centers": {}}}]}
        for name in ("S1901M", "F1907M")
    ]
    (file := tmp_path / "games.json").write_text(text := "\n".join(map(json.dumps, games)))
    assert "add --game 2" in replay(file, "-o", tmp_path / "out.html")
    replay(file, "-o", tmp_path / "out.html", "--game", 2)
    assert "F1907M" in (tmp_path / "out.html").read_text()
    with pytest.raises(InputError, match="it holds 2"):
        replay(file, "-o", tmp_path / "out.html", "--game", 3)
    with pytest.raises(InputError, match="is not a page"):
        replay(file, "-o", file)
    assert file.read_text() == text
