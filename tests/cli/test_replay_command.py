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


def test_a_default_name_never_replaces_the_page_of_another_game(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other").mkdir()
    for file, names in (("games.json", ("S1901M", "F1907M")), ("other/games.json", ("F1909M",))):
        games = ({"phases": [{"name": name, "state": {"units": {}, "centers": {}}}]} for name in names)
        (tmp_path / file).write_text("\n".join(map(json.dumps, games)))
    for arguments in (["games.json"], ["games.json", "--game", 2], ["other/games.json"], ["games.json"]):
        replay(*arguments)
    pages = {"games.html": "S1901M", "games-game-2.html": "F1907M", "games-2.html": "F1909M"}
    assert {page.name for page in tmp_path.glob("*.html")} == set(pages)
    assert all(f'"name":"{phase}"' in (tmp_path / page).read_text() for page, phase in pages.items())


@pytest.mark.parametrize(("file", "page"), [("game_1.txt", "game_1"), ("a.b.JSON", "a.b"), ("game.12", "game.12")])
def test_the_default_name_drops_the_suffix_of_any_format(tmp_path, monkeypatch, file, page):
    monkeypatch.chdir(tmp_path)
    (tmp_path / file).write_text(json.dumps({"phases": [{"name": "S1901M", "state": {"units": {}, "centers": {}}}]}))
    assert f"Wrote {page}.html:" in replay(file)
