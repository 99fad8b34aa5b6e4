import copy
import functools
import gzip
import json
from pathlib import Path
from random import Random

import diplomacy
import pytest
from diplomacy.utils.export import from_saved_game_format, load_saved_games_from_disk, to_saved_game_format
from typer.testing import CliRunner

from detente.cli.main import app
from detente.envs import BOTS, Engine, InputError, Recorder
from detente.envs.maps import MAP_NAMES
from detente.envs.saved import files
from detente.envs.saved.games import read_games
from detente.envs.saved.replay import mismatches

SHARED = Path(__file__).parents[3] / "shared"


@pytest.fixture
def check(tmp_path):
    """The mismatches of a game, or of a file's bytes."""

    def run(game):
        path = tmp_path / "game.json"
        path.write_bytes(game if isinstance(game, bytes) else json.dumps(game).encode())
        return [(found.phase, found.what) for saved in read_games(path) for found in mismatches(saved)]

    return run


def package_game(units, *phases, rules=(), centres=None, start="S1901M"):
    game = diplomacy.Game(rules=["NO_PRESS", "SOLITAIRE", "IGNORE_ERRORS", *rules])
    game.clear_units()
    game.set_current_phase(start)
    for power, own in units.items():
        game.set_units(power, own)
    for power, own in (centres or {}).items():
        game.set_centers(power, own)
    for orders in phases:
        for power, lines in orders.items():
            game.set_orders(power, lines)
        game.process()
    return game


def saved(game):
    return json.loads(json.dumps(to_saved_game_format(game), default=str))


@functools.cache
def _story():
    return saved(
        package_game(
            {"FRANCE": ["A PAR", "A MAR", "F MAO"], "GERMANY": ["A BUR", "A BEL"]},
            {"FRANCE": ["A PAR - BUR", "A MAR S A PAR - BUR", "F MAO - SPA/NC"]},
            {"GERMANY": ["A BUR R MUN"]},
            {"FRANCE": ["A BUR - RUH"], "GERMANY": ["A BEL - HOL"]},
            {"FRANCE": ["F BRE B"]},
            {"FRANCE": ["F BRE - ENG"]},
        )
    )


def story():
    """S1901M, S1901R, F1901M, W1901A, S1902M and F1902M."""
    return copy.deepcopy(_story())


def state(game, name):
    return next(phase for phase in game["phases"] if phase["name"] == name)["state"]


def record(name, max_year=1906):
    engine = Engine(name, max_year=max_year)
    boards = engine.reset([3])
    recorder = Recorder(engine.map, boards[0])
    while not boards["done"][0]:
        orders = engine.blank_orders(1)
        engine.ask(BOTS["dumbbot"], boards, orders)
        orders[0, orders[0].argmax()] = -1  # illegal, so it must be left out
        recorder.add(orders[0], engine.step(boards, orders)[0], boards[0])
    return recorder


@pytest.mark.parametrize("name", MAP_NAMES)
def test_the_package_opens_our_games_and_plays_them_the_same(name, tmp_path):
    recorder = record(name, 1902 if name == "modern" else 1904)
    for file in ("game.json", "game.json.gz"):
        recorder.save(tmp_path / file)
        assert [list(mismatches(game)) for game in read_games(tmp_path / file)] == [[]]
    [loaded] = load_saved_games_from_disk(tmp_path / "game.json")
    assert loaded.is_game_done
    replayed = diplomacy.Game(map_name=name)
    for phase in loaded.get_phase_history():
        assert phase.name == replayed.get_current_phase()
        assert phase.state["homes"] == {
            power: sorted(homes) for power, homes in replayed.map.homes.items() if power in replayed.powers
        }
        for power, orders in phase.orders.items():
            replayed.set_orders(power, orders)
            assert sorted(replayed.get_units(power)) == sorted(phase.state["units"][power])
        assert not replayed.error
        results = replayed.process().results
        assert {unit: set(map(str, results[unit])) for unit in phase.results} == {
            unit: set(map(str, words)) for unit, words in phase.results.items()
        }
    assert {power: sorted(own) for power, own in replayed.get_centers().items()} == loaded.get_centers()


def test_the_package_plays_on_from_an_unfinished_game():
    engine = Engine()
    game = from_saved_game_format(Recorder(engine.map, engine.reset([0])[0]).saved_game())
    game.set_orders("FRANCE", ["A PAR - BUR"])
    game.process()
    assert "A BUR" in game.get_units("FRANCE")


TEXT = {
    "pretty, with CRLF": lambda text: json.dumps(json.loads(text), indent=2).replace("\n", "\r\n").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "UTF-16 without its mark": lambda text: text.encode("utf-16-le"),
    "gzipped": lambda text: gzip.compress(text.encode("utf-8-sig")),
    "dumped twice": lambda text: json.dumps(text).encode(),
}
SEVERAL = {
    "lines": lambda text: f"{text}\n\n{text}\n{text}\n".encode(),
    "joined by cat": lambda text: text.encode("utf-8-sig") * 3,
    "gzip members": lambda text: gzip.compress(text.encode()) * 3,
    "a list": lambda text: f"[{text},{text},{text}]".encode(),
}


@pytest.mark.parametrize("form", [*TEXT, *SEVERAL])
def test_files_as_people_save_them(form, tmp_path):
    game = story()
    game["phases"][0]["messages"] = [{"sender": "FRANCE", "recipient": "ITALY", "message": "“Ça va?”"}]
    game["phases"][0]["value"] = float("nan")  # Python writes it, though it is not JSON
    text = json.dumps(game, ensure_ascii=False)
    (tmp_path / "plain").write_text(json.dumps(game))
    assert next(read_games(tmp_path / "plain")).phases[0].messages[0].text == "“Ça va?”"
    (tmp_path / "other").write_bytes((TEXT | SEVERAL)[form](text))
    assert list(read_games(tmp_path / "other")) == list(read_games(tmp_path / "plain")) * (3 if form in SEVERAL else 1)


@pytest.mark.parametrize("limit", ["MAX_DOCUMENT_CHARACTERS", "MAX_DOCUMENT_ITEMS"])
def test_a_large_file_is_read_a_line_at_a_time(limit, tmp_path, monkeypatch):
    lines = [json.dumps({"game": number, "text": "é, " * 20}, ensure_ascii=False) for number in range(50)]
    monkeypatch.setattr(files, limit, 250)
    (path := tmp_path / "games").write_bytes(gzip.compress("\r\n".join(lines).encode("utf-8-sig")))
    assert list(files.documents(path)) == list(map(json.loads, lines))
    path.write_text("\n".join([*lines, "{", "}"]))
    with pytest.raises(InputError, match=r"not valid JSON at line 51 .*must have one game to a line"):
        list(files.documents(path))
    monkeypatch.setattr(files, "MAX_FILE_CHARACTERS", 1000)
    with pytest.raises(InputError, match="Split it"):
        list(files.documents(path))


def each_phase(change):
    return lambda game: [change(phase) for phase in game["phases"]]


def empty_phase(name, like, position):
    def add(game):
        game["phases"].insert(position, {"name": name, "state": copy.deepcopy(state(game, like)), "orders": None})

    return add


def stale_centres(game):
    empty_phase("F1901R", "W1901A", 3)(game)
    for name in ("F1901R", "W1901A"):
        state(game, name)["centers"] = state(game, "F1901M")["centers"]


def retyped(phase):
    for key, entries in (("orders", phase), ("units", phase["state"]), ("centers", phase["state"])):
        entries[key] = {
            power.title(): [f" {text.lower().replace(' - ', '-')}" for text in own or ()]
            for power, own in entries[key].items()
        }


def without_empties(phase):
    for key, entries in (("orders", phase), ("units", phase["state"]), ("retreats", phase["state"])):
        entries[key] = {power: own for power, own in entries[key].items() if own}


SAME_GAME = {
    "as saved": lambda game: None,
    "any case and spacing": each_phase(retyped),
    "no retreats": each_phase(lambda phase: phase["state"].pop("retreats")),
    "null retreats": each_phase(lambda phase: phase["state"].update(retreats=None)),
    "name in the state alone": each_phase(lambda phase: phase.pop("name")),
    "no empty lists": each_phase(without_empties),
    "null orders": each_phase(lambda phase: phase["orders"].update(ITALY=None, GLOBAL=[], TURKEY=[None, ""])),
    "extra fields": each_phase(lambda phase: phase.update(state_agents={"FRANCE": {"goals": [1.5, None]}}, summary="")),
    "no map or rules": lambda game: game.update(map=None, rules=None),
    "dipcc's France against Austria": lambda game: game.update(map="fva"),
    "no star": lambda game: state(game, "S1901R")["units"].update(GERMANY=["A BEL", "A BUR"]),
    "dislodged only in retreats": lambda game: state(game, "S1901R")["units"].update(GERMANY=["A BEL"]),
    "a centre with its coast": lambda game: state(game, "S1902M")["centers"]["FRANCE"].append("SPA/NC"),
    "a waive and a repeat": lambda game: game["phases"][3]["orders"].update(FRANCE=["WAIVE", "F BRE B", "F BRE B"]),
    "an order that is none": lambda game: game["phases"][0]["orders"].update(GERMANY=["A BUR - <b>", "A PAR H"]),
    "an empty spring retreat": empty_phase("S1902R", "F1902M", 5),
    "centres before the fall's retreats": empty_phase("F1901R", "W1901A", 3),
    "centres after the winter": stale_centres,
    "a phase listed twice": empty_phase("F1901M", "F1901M", 3),
    "a draw": empty_phase("COMPLETED", "F1902M", 6),
    "ended after a phase": lambda game: game["phases"][-1].update(name="COMPLETED"),
    "starts in a retreat": lambda game: game["phases"].pop(0),
    "starts in winter": lambda game: game.update(phases=game["phases"][3:]),
}


@pytest.mark.parametrize("form", SAME_GAME)
def test_records_of_the_same_game(form, check):
    game = story()
    SAME_GAME[form](game)
    assert check(game) == []
    game["phases"][-1]["state"]["units"]["ITALY"] = ["F TUN"]
    assert [what for _, what in check(game)] == ["units only in the record: ITALY F TUN"]


def test_phases_without_orders_may_be_listed_or_left_out(check):
    units = {"FRANCE": ["A PAR", "A MAR"], "GERMANY": ["A BUR"]}
    game = saved(
        package_game(units, {"FRANCE": ["A PAR - BUR", "A MAR S A PAR - BUR"]}, *[{}] * 8, rules=["DONT_SKIP_PHASES"])
    )
    assert [phase["name"][::5] for phase in game["phases"]] == ["SM", "SR", "FM", "FR", "WA"] * 2
    assert check(game) == []
    game["phases"] = [phase for phase in game["phases"] if phase["name"][-1] == "M"]
    assert check(game) == []
    del game["phases"][1]
    assert check(game) == [("S1901M", "the record leaves out F1901M")]


def test_a_unit_with_nowhere_to_go_may_wait_for_a_retreat_phase(check):
    units = {"FRANCE": ["A SPA", "F MAO"], "ITALY": ["A POR"]}
    game = saved(package_game(units, {"FRANCE": ["A SPA - POR", "F MAO S A SPA - POR"]}))
    empty_phase("S1901R", "F1901M", 1)(game)
    state(game, "S1901R")["units"]["ITALY"] = ["*A POR"]
    game["phases"][1]["orders"] = {"ITALY": ["A POR D"]}
    assert check(game) == []
    state(game, "S1901R")["units"]["ITALY"] = ["*F POR"]
    assert check(game)[0] == ("S1901M", "units only in the record: ITALY *F POR")


def test_victory_and_the_build_anywhere_rule(check):
    centres = {"FRANCE": sorted(set(diplomacy.Map().scs) - {"BEL"})[:17]}
    won = saved(package_game({"FRANCE": ["A PIC"]}, {"FRANCE": ["A PIC - BEL"]}, centres=centres, start="F1901M"))
    assert (won["phases"][-1]["name"], check(won)) == ("COMPLETED", [])
    won["phases"][-1]["state"]["centers"]["FRANCE"].remove("BEL")
    assert check(won) == [("F1901M", "centres only in the replay: FRANCE BEL")]
    built = saved(package_game({}, {"FRANCE": ["A BUD B"]}, centres=centres, start="W1901A", rules=["BUILD_ANY"]))
    assert check(built) == []
    what = "units only in the record: FRANCE A BUD; orders refused: FRANCE 'A BUD B'"
    assert check(built | {"rules": []}) == [("W1901A", what)]


def falsify(game, rng):
    position = rng.choice(game["phases"][1:])["state"]
    key = rng.choice(["units", "centers"])
    power = rng.choice([power for power, own in position[key].items() if own])
    own, how = position[key][power], rng.choice(["drop", "give", "share"])
    item = rng.choice(own)
    if how != "share":
        own.remove(item)
        position["retreats"][power].pop(item[1:], None)
    if how != "drop":
        position[key][rng.choice([other for other in position[key] if other != power])].append(item)


def test_any_falsified_position_is_caught(check):
    true = json.dumps(record("standard", 1904).saved_game())
    for seed in range(60):
        game = json.loads(true)
        falsify(game, Random(seed))
        assert 1 <= len(check(game)) <= 3, seed


def test_a_falsified_order_is_one_mismatch(check):
    game = story()
    game["phases"][2]["orders"]["GERMANY"] = ["A BEL - PIC"]
    units = "units only in the replay: GERMANY A PIC; units only in the record: GERMANY A HOL"
    assert check(game) == [("F1901M", f"{units}; centres only in the record: GERMANY HOL")]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda game: game.pop("phases"), "game 1: It has no 'phases'"),
        (lambda game: game.update(phases=[]), "game 1: phases: List should have at least 1 item"),
        (lambda game: game.update(phases=[{}] * 5001), "at most 5000 items"),
        (lambda game: game.update(map="standart"), "Unknown map 'standart'. Did you mean 'standard'"),
        (lambda game: game.update(detente_format=2), "reads only detente_format 1"),
        (lambda game: game["phases"].append(7), "phase 7: JSON: Input should be an object"),
        (lambda game: game["phases"].reverse(), "phase S1902M: It comes after F1902M"),
        (lambda game: game["phases"][1].update(name="X1"), "phase X1: 'X1' is not a phase"),
        (lambda game: game["phases"][2].pop("state"), "phase F1901M: state: Field required"),
        (lambda game: game["phases"][2].update(orders={"FRANCE": [3]}), "phase F1901M: orders.FRANCE.0: Input should"),
        (lambda game: game["phases"][2].update(orders={"PRUSSIA": ["A BER H"]}), "F1901M: Unknown power 'PRUSSIA'"),
        (lambda game: state(game, "W1901A")["units"].update(ITALY=["A XYZ"]), "phase W1901A: 'A XYZ' is not a unit"),
        (lambda game: state(game, "S1901M")["units"].update(ITALY=["A PAR"]), "phase S1901M: Two units stand in PAR"),
    ],
)
def test_a_damaged_game_is_refused_with_its_file_phase_and_cause(damage, message, check):
    game = story()
    damage(game)
    with pytest.raises(InputError, match=f"game.json.*{message}"):
        check(game)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b" \n", "holds no game"),
        (b'\n\n{"phases": [{"name": "S19', "not valid JSON at line 3 .*cut short"),
        (b"\x89PNG\r\n\x1a\n" * 9, "not valid JSON at line 1 .*Is it a saved game"),
        (gzip.compress(b"{}" * 99)[:-9], "gzip data is damaged"),
        (b"[" * 65 + b"]" * 65, "more than 64 levels"),
        (b"[" * 100_000, "more than 64 levels"),
        (b"9" * 5000, "thousands of digits"),
        (gzip.compress(b" " * (1 << 20)) * 5000, "larger than 4 MiB"),
        (gzip.compress(b'"') + gzip.compress(b"x" * (1 << 20)) * 5000, "larger than 4 MiB"),
        (gzip.compress(b"[" + b"{}," * 200_000), "more than 100,000 JSON items"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_or_oversized_file_is_refused(data, message, check, monkeypatch):
    monkeypatch.setattr(files, "MAX_DOCUMENT_CHARACTERS", 4 << 20)
    monkeypatch.setattr(files, "MAX_DOCUMENT_ITEMS", 100_000)
    with pytest.raises(InputError, match=f"game.json: .*{message}"):
        check(data)


def test_any_value_anywhere_is_read_or_refused(check):
    rng, refused = Random(0), 0
    for _ in range(300):
        game = story()
        holder, key = game, rng.choice(["phases"] * 20 + list(game))
        while isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.9:
            holder = holder[key]
            keys = [key for key in ("name", "state", "units", "retreats", "centers", "orders") if key in holder]
            key = rng.choice(keys or list(holder)) if isinstance(holder, dict) else rng.randrange(len(holder))
        holder[key] = rng.choice([None, 0, "", "*", "COMPLETED", "W9999A", "*F SPA", [], [[]], {}, {"": []}, ["A NTH"]])
        try:
            check(game)
        except InputError:
            refused += 1
    assert 30 < refused < 270


def command(*paths):
    result = CliRunner().invoke(app, ["check", "--json", *map(str, paths)])
    return result.exit_code, json.loads(result.stdout), result.stderr


def test_the_exit_status(tmp_path):
    true, false, game = tmp_path / "true.json", tmp_path / "false.json", story()
    true.write_text(json.dumps(game))
    state(game, "F1902M")["centers"]["ITALY"].append("TUN")
    false.write_text(json.dumps(game))
    assert command(true)[:2] == (0, {"games": 1, "phases": 5, "mismatches": [], "unreadable": []})
    mismatch = {"file": str(false), "game": 1, "phase": "S1902M", "what": "centres only in the record: ITALY TUN"}
    assert command(false, true)[:2] == (1, {"games": 2, "phases": 10, "mismatches": [mismatch], "unreadable": []})
    (tmp_path / "empty").mkdir()
    status, report, errors = command(tmp_path / "absent.json", tmp_path / "empty", false)
    assert (status, report["mismatches"], len(report["unreadable"])) == (2, [mismatch], 2)
    assert "absent.json: it cannot be opened" in errors
    assert "empty has no file that ends in .json" in errors


def test_a_folder_stands_for_the_games_in_and_below_it(tmp_path):
    text = json.dumps(story()).encode()
    (tmp_path / "more.json").mkdir()
    files = {"a.json": text, "more.json/B.JSONL.GZ": gzip.compress(text), "._a.json": b"\0", "README.md": b"Games"}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    assert command(tmp_path)[:2] == (0, {"games": 2, "phases": 10, "mismatches": [], "unreadable": []})


@pytest.mark.skipif(not (SHARED / "games").exists(), reason=f"{SHARED} is missing")
def test_real_games_differ_only_where_webdiplomacy_has_another_rule():
    _, report, _ = command(*SHARED.glob("cases/*.json"), *SHARED.glob("games/*/*.json*"))
    assert report["games"] >= 20
    assert report["unreadable"] == []
    found = [(Path(mismatch["file"]).name, mismatch["phase"]) for mismatch in report["mismatches"]]
    assert found == [("game_443777_ENGLAND_AIT.json", "F1907M")]
