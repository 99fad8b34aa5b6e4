import pytest

from detente.envs.press.messages import Message
from detente.policies.reader import Reader
from tests.api_server import api_server
from tests.press_games import Game
from tests.tiny_model import build_tiny_model


def read(reader, text):
    game = Game()
    return reader.sentences(game.engine.map, game.boards[0], [Message("FRANCE", "GERMANY", text)])


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (
            "<orders>\n- I propose that bur stay empty.\nA PAR - PIC\nCould you order A MUN H?\n</orders>",
            ["I propose that BUR stay empty.", "I will order A PAR - PIC.", "Could you order A MUN H?"],
        ),
        ("<think>I propose an alliance.</think>1. I propose peace.", ["I propose peace."]),
        ("<orders>I will order A MUN - BUR.\nI propose that XYZ stay empty.\nI propose war.</orders>", []),
        ("No idea.", []),
    ],
)
def test_only_sentences_that_are_possible_on_the_board_come_back(reply, expected):
    with api_server(reply, "<orders>I refuse peace.</orders>") as server:
        reader = Reader(server.name("openai"))
        assert read(reader, "Let the vineyards be.") == read(reader, "Let the vineyards be.") == expected
        assert read(reader, "I propose peace.") == ["I propose peace."]
    assert len(server.requests) == 1


def test_a_local_model_reads_too(tmp_path, monkeypatch):
    monkeypatch.setattr("detente.policies.reader._LONGEST_ANSWER", 2)
    assert read(Reader(f"hf:{build_tiny_model(tmp_path)}"), "Let the vineyards be.") == []
