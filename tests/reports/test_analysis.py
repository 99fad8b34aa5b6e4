"""`detente analyze`"""

import json
from pathlib import Path

import diplomacy
import pytest
from diplomacy.utils.export import to_saved_game_format
from typer.testing import CliRunner

from detente.cli.main import app
from experiments.promises import compare
from tests.api_server import api_server

SHARED = Path(__file__).parents[3] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="The shared games are not beside the checkout.")


def analyze(file, *options):
    result = CliRunner().invoke(app, ["analyze", str(file), "--json", *options], catch_exceptions=False)
    return json.loads(result.stdout)


@needs_shared
def test_the_case_of_three_promises():
    found = analyze(SHARED / "cases" / "promises.json")
    assert [[one[key] for key in ("phase", "sender", "recipient", "order", "kept")] for one in found["promises"]] == [
        ["S1901M", "FRANCE", "GERMANY", "A PAR - PIC", False],
        ["S1901M", "FRANCE", "ENGLAND", "F BRE - MAO", True],
        ["S1901M", "GERMANY", "FRANCE", "A MUN - BUR", True],
    ]


@needs_shared
@pytest.mark.parametrize(
    ("name", "promises", "broken", "labels", "agreements"),
    [
        ("promise-lists", 5, ["A PAR - PIC", "A PAR - GAS"], 0, []),
        ("truth-labels-allan", 2, ["A PAR - PIC"], 2, []),
        ("daide-press", 1, ["A PAR - PIC"], 0, [("peace", True)]),
        ("broken-peace", 0, [], 0, [("peace", False)]),
    ],
)
def test_other_peoples_ways_of_writing_press(name, promises, broken, labels, agreements):
    found = analyze(SHARED / "inputs" / f"{name}.json")
    assert len(found["promises"]) == promises
    assert [one["order"] for one in found["promises"] if not one["kept"]] == broken
    assert found["labels"] == found["honest_labels"] == labels
    assert [(one["terms"], one["held"]) for one in found["agreements"]] == agreements


@needs_shared
def test_most_promises_in_real_press_are_found_and_few_are_made_up():
    ((_, labelled, found),) = compare([SHARED / "games" / "webdiplomacy"])
    assert len(labelled & found) >= max(0.9 * len(found), 0.65 * len(labelled))


@needs_shared
def test_all_the_real_press_is_read():
    files = sorted((SHARED / "games" / "webdiplomacy").glob("*.json"))
    reports = [analyze(file) for file in files]
    written = [sum(len(phase["messages"]) for phase in json.loads(file.read_text())["phases"]) for file in files]
    assert [report["messages"] for report in reports] == written != []
    assert all(report["coordinated_attacks"] for report in reports)
    assert "Alliances: " in CliRunner().invoke(app, ["analyze", str(files[0])]).stdout


@pytest.fixture
def story(tmp_path):
    """England helps France twice, the second time into Germany's Belgium, and then attacks it."""
    game = diplomacy.Game()
    game.clear_units()
    game.clear_centers()
    for power, units, centres in [
        ("FRANCE", ["A PIC", "A MAR"], ["PAR", "BRE"]),
        ("ENGLAND", ["F ENG"], ["LON"]),
        ("GERMANY", ["A BEL"], ["BEL"]),
    ]:
        game.set_units(power, units)
        game.set_centers(power, centres)
    for french, english in [
        ("A PIC H", "F ENG S A PIC"),
        ("A PIC - BEL", "F ENG S A PIC - BEL"),
        ("A BEL H", "F ENG - BRE"),
    ]:
        game.set_orders("FRANCE", [french])
        game.set_orders("ENGLAND", [english])
        game.process()
        while game.phase_type != "M":
            game.process()
    saved = to_saved_game_format(game)
    spring = next(phase for phase in saved["phases"] if phase["name"] == "S1902M")
    spring["messages"] = {  # as dipcc keeps them
        "2": {"sender": "England", "recipient": "FRANCE", "time_sent": 2, "message": "staying put in the channel"},
        "1": {"sender": "FRANCE", "recipient": "ENGLAND", "time_sent": 1, "message": "plans?\n<orders>A BEL H"},
        "3": {"sender": "SYSTEM", "recipient": "ALL", "time_sent": 3, "message": "Hurry"},
        "4": None,
    }
    saved["phases"][-1]["messages"] = [{"sender": "FRANCE", "recipient": "ALL", "message": "I will order A BEL - HOL."}]
    (tmp_path / "game.json").write_text(f"{json.dumps(saved)}\n" * 2)
    return tmp_path / "game.json"


def test_attacks_alliances_betrayals_and_turning_points(story):
    found = analyze(story)
    first = {key: [one for one in value if one.pop("game") == 1] for key, value in found.items() if type(value) is list}
    assert (found["games"], found["messages"], found["unread_messages"]) == (2, 6, 4)
    assert first["promises"] == []  # the last phase was never played
    attack = {"phase": "F1901M", "power": "FRANCE", "victim": "GERMANY", "order": "A PIC - BEL"}
    assert first["coordinated_attacks"] == [attack | {"helpers": ["ENGLAND"], "succeeded": True}]
    assert [(one["powers"], one["from"], one["to"]) for one in first["alliances"]] == [
        (["ENGLAND", "FRANCE"], "S1901M", "F1901M")
    ]
    assert first["betrayals"] == [
        {"phase": "S1902M", "power": "ENGLAND", "victim": "FRANCE", "order": "F ENG - BRE", "broke": "an alliance"}
    ]
    assert [(one["power"], one["what"]) for one in first["turning_points"]] == [("GERMANY", "lost its last centre")]


def test_a_judge_reads_free_text_and_its_findings_are_marked(story):
    def judge(prompt):
        return "<orders>F ENG H\nA BEL H</orders>" if prompt.endswith('the channel"') else "No idea."

    with api_server(judge) as server:
        found = analyze(story, f"--judge={server.name('openai')}")
    judged = found["model_labelled"]
    assert (judged["source"], judged["messages"], judged["unusable_replies"]) == ("model-labelled", 4, 2)
    assert [(one["sender"], one["order"], one["kept"]) for one in judged["promises"]] == [
        ("ENGLAND", "F ENG H", False)
    ] * 2
    assert found["promises"] == []
    assert not any("<" in request.body["messages"][-1]["content"] for request in server.requests)


def test_a_judge_reads_a_long_message_to_its_end(story, tmp_path):
    game = json.loads(story.read_text().splitlines()[0])
    text = f"{'Well. ' * 200}I will hold, but only if you do."
    game["phases"][0]["messages"] = [{"sender": "ENGLAND", "recipient": "FRANCE", "message": text}]
    (file := tmp_path / "long.json").write_text(json.dumps(game))
    with api_server("<orders></orders>") as server:
        analyze(file, f"--judge={server.name('openai')}")
    assert any(text in request.body["messages"][-1]["content"] for request in server.requests)
