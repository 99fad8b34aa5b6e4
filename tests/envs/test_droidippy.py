import gzip
import io
import itertools
import lzma
import tarfile
from pathlib import Path

import pytest

from detente.envs import InputError
from detente.envs.saved import droidippy, files
from detente.envs.saved.games import read_games
from detente.envs.saved.replay import mismatches

ARCHIVE = Path(__file__).parents[3] / "shared" / "games" / "droidippy.tar.xz"

# A made-up year. The spring has no retreat phase, and the last phase was never played.
RECORD = """\
PHASE 1901 Spring Movement
POSITIONS
England: army lon
England: fleet nth
France: fleet mid
France: army par
France: army mar
France: supply bre
Germany: army bur
Germany: army mun
ORDERS
lon move bel via convoy
nth convoy lon move bel
mid move spa/nc
par move pic via convoy
mar move xyz via convoy
bur support mun
war hold
PHASE 1901 Fall Movement
POSITIONS
England: army bel
England: fleet nth
France: fleet spa/nc
France: army pic
France: army mar
France: supply bre
Germany: army bur
Germany: army mun
ORDERS
pic move bur
mar support pic move bur
spa hold
bel move ruh
mun move ruh
PHASE 1901 Fall Retreat
POSITIONS
England: army bel
England: fleet nth
France: fleet spa/nc
France: army bur
France: army mar
France: supply bre
Germany: army/dislodged bur
Germany: army mun
ORDERS
bur move par
PHASE 1901 Fall Adjustment
POSITIONS
England: army bel
England: supply bel
England: fleet nth
France: fleet spa/nc
France: supply spa
France: army bur
France: army mar
France: supply mar
France: supply bre
Germany: army par
Germany: supply par
Germany: army mun
Germany: supply mun
ORDERS
remove nth
remove dan
build Fleet bre
"""


def read(tmp_path, data):
    path = tmp_path / "game.txt"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return list(read_games(path))


def tar(members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, text in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def test_orders_get_their_units_and_powers_from_the_positions(tmp_path):
    [game] = read(tmp_path, RECORD)
    assert {phase.name: phase.orders for phase in game.phases} == {
        "S1901M": {
            "ENGLAND": ["A LON - BEL VIA", "F NTH C A LON - BEL"],
            "FRANCE": ["F MAO - SPA/NC", "A PAR - PIC", "A MAR - XYZ VIA"],
            "GERMANY": ["A BUR S A MUN"],
        },
        "F1901M": {
            "ENGLAND": ["A BEL - RUH"],
            "FRANCE": ["A PIC - BUR", "A MAR S A PIC - BUR", "F SPA/NC H"],
            "GERMANY": ["A MUN - RUH"],
        },
        "F1901R": {"GERMANY": ["A BUR R PAR"]},
        "W1901A": {"ENGLAND": ["F NTH D"], "FRANCE": ["F BRE B"]},
    }
    assert not list(mismatches(game))


def test_a_unit_cannot_retreat_to_its_attackers_province_or_a_standoff(tmp_path):
    [game] = read(tmp_path, RECORD)
    assert sorted(game.phases[2].state["retreats"]["GERMANY"]["A BUR"]) == ["GAS", "PAR"]


def test_a_move_with_no_destination_is_kept_as_an_illegal_order(tmp_path):
    [game] = read(tmp_path, RECORD.replace("mar move xyz via convoy", "mar move via"))
    assert game.phases[0].orders["FRANCE"][-1] == "A MAR - VIA"


def test_a_changed_order_is_a_mismatch(tmp_path):
    [game] = read(tmp_path, RECORD.replace("mid move spa/nc", "mid move spa/sc"))
    assert [found.phase for found in mismatches(game)] == ["S1901M"]


@pytest.mark.parametrize(
    "data",
    [
        RECORD.replace("\n", " \r\n\r\n").encode("utf-8-sig"),
        RECORD.replace("\n", "\r").lower().encode(),
        RECORD.replace(" ", "\t").encode("utf-16"),
        gzip.compress(RECORD.encode()),
        lzma.compress(tar({"games/game_1.txt": RECORD, "games/._game_1.txt": "?", "LICENSE": "?"})),
    ],
    ids=["windows", "lower-case", "utf-16", "gzip", "archive"],
)
def test_spelling_and_packing_do_not_matter(tmp_path, data):
    assert read(tmp_path, data) == read(tmp_path, RECORD)


def test_a_folder_stands_for_its_records_and_not_its_notes(tmp_path):
    (tmp_path / "game_1.txt").write_text(RECORD)
    (tmp_path / "notes.txt").write_text("Phase by phase, France did well.")
    assert files.game_files(tmp_path) == [tmp_path / "game_1.txt"]


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("PHASE 1901 Spring", "PHSE 1901 Spring", "line 1 .*Expected a phase"),
        ("POSITIONS\n", "", "line 2 .*POSITIONS must follow"),
        ("England: army lon", "Wales: army lon", "line 3 .*WALES"),
        ("fleet nth", "army nth", "line 4 .*can stand"),
        ("army par", "army/dislodged par", "line 6 .*outside a retreat phase"),
        ("supply bre", "supply pic", "line 8 .*not a supply centre"),
        ("army bur", "army par", "line 9 .*already has FRANCE A PAR"),
        ("ORDERS\n", "", "line 11 .*Expected ORDERS"),
        ("army mar", "army xyz", "line 7 .*'xyz' is not a place"),
        ("war hold", "war", "line 18 .*Expected a PHASE line, or an order"),
        ("war hold", "war " * 100, "line 18 .*longer than 300"),
        ("1901 Fall Movement", "1900 Fall Movement", "line 19 .*comes after S1901M"),
        ("ORDERS\nremove nth\nremove dan\nbuild Fleet bre\n", "", "ends at line 61.*cut short"),
    ],
)
def test_a_damaged_record_is_refused_with_its_line(tmp_path, old, new, error):
    with pytest.raises(InputError, match=f"game.txt: .*{error}"):
        read(tmp_path, RECORD.replace(old, new, 1))


def test_a_damaged_archive_is_refused(tmp_path):
    whole = tar({"a.txt": RECORD, "b.txt": RECORD})
    for data, error in [
        (tar({"a.txt": RECORD, "b.txt": RECORD.replace("war hold", "war")}), "'b.txt': line 18"),
        (lzma.compress(whole)[:-20], "xz data is damaged"),
        (whole.replace(b"b.txt", b"c.txt"), "tar data is damaged"),
    ]:
        with pytest.raises(InputError, match=error):
            read(tmp_path, data)


@pytest.mark.parametrize(
    ("module", "limit"), [(files, "MAX_FILE_CHARACTERS"), (files, "MAX_DOCUMENT_CHARACTERS"), (droidippy, "MAX_LINES")]
)
def test_the_limits_hold_inside_an_archive(tmp_path, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 50)
    with pytest.raises(InputError, match=r"larger than|more than 50 lines"):
        read(tmp_path, lzma.compress(tar({"a.txt": RECORD})))


@pytest.mark.skipif(not ARCHIVE.exists(), reason="Other people's games are in ../shared, which is missing.")
def test_real_games_follow_the_rules():
    games = list(itertools.islice(read_games(ARCHIVE), 3))
    assert [list(mismatches(game)) for game in games] == [[], [], []]
    assert all(len(game.phases) > 10 for game in games)
