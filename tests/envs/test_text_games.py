"""Games as text. The `diplomacy` package plays a game, and the writers here print it in each site's layout."""

import random
import re
import textwrap

import diplomacy
import pytest
from diplomacy.utils.export import to_saved_game_format

from detente.envs.errors import InputError
from detente.envs.maps import load_map
from detente.envs.saved.files import game_files
from detente.envs.saved.games import read_game, read_games
from detente.envs.saved.replay import mismatches
from detente.envs.vocabulary import place_names
from detente.policies import load_agent

NAMES = {code: name.replace("St ", "St. ") for code, name in place_names(load_map("standard")).items()}
SEASONS = {"S": "Spring", "F": "Fall", "W": "Winter"}
KINDS = {"A": "army", "F": "fleet"}


def played(seed, last_year=1906):
    game, bots, rng = diplomacy.Game(), [load_agent(name, seed) for name in ("dumbbot", "random")], random.Random(seed)
    while int(game.current_short_phase[1:5]) <= last_year:
        for power in game.powers:
            game.set_orders(power, bots[rng.random() < 0.3].orders(game, power))
        game.process()
    return to_saved_game_format(game)


@pytest.fixture(scope="module")
def saved():
    return played(1)


def orders_of(phase, power):
    """Each order's words, and whether it failed."""
    for order in phase["orders"].get(power) or []:
        results = [str(one) for one in phase["results"].get(order[: order.index(" ", 2)], []) if str(one)]
        yield order.split(), bool(results) and phase["name"][-1] == "M"


def webdiplomacy(saved):
    def sentence(words, stage):
        kind, place, verb, *rest = (NAMES.get(word, word) for word in words)
        unit = f"The {KINDS[kind]} at {place}"
        if verb in "SC":
            name = {"S": "support move" if len(rest) > 2 else "support hold", "C": "convoy"}[verb]
            return f"{unit} {name} to {rest[3]} from {rest[1]}" if len(rest) > 2 else f"{unit} {name} to {rest[1]}"
        if verb in "-R":
            return f"{unit} {'move' if verb == '-' else 'retreat'} to {rest[0]}{' via convoy' * ('VIA' in rest)}"
        removal = f"Destroy the unit at {place}" if stage == "A" else f"{unit} disband"
        return {"H": f"{unit} hold", "B": f"Build {KINDS[kind]} at {place}", "D": removal}[verb]

    turns, lines = {}, ["webDiplomacy", "Home Forum Games Help", "The Great War - Finished", "Order history"]
    for phase in saved["phases"][:-1]:
        turns.setdefault(f"{'Spring' if phase['name'][0] == 'S' else 'Autumn'}, {phase['name'][1:5]}", []).append(phase)
    lines += [line for turn in reversed(turns) for line in (f"    {turn}", "        Austria", "            Retreats")]
    for turn, phases in reversed(turns.items()):
        lines.append(f"{turn} Large map:")
        for power in phases[0]["orders"]:
            lines += ["", f"{power.title()}:"]
            for phase in phases:
                stage = phase["name"][-1]
                lines.append("    " + {"M": "Diplomacy", "R": "Retreats", "A": "Unit-placement"}[stage])
                lines += [
                    f"        {sentence(one, stage)}.{' (fail)' * failed}" for one, failed in orders_of(phase, power)
                ]
    return "\n".join(lines)


def backstabbr(saved):
    def short(words):
        own = [words[0], *(word for word in words[1:] if word not in ("A", "F", "VIA"))]
        return " ".join(word.title().replace("/Nc", "/nc") for word in own)

    lines = []
    for phase, following in zip(saved["phases"], saved["phases"][1:], strict=False):
        if phase["name"][-1] == "R":
            continue
        lines.append(f"{phase['name'][1:5]} {SEASONS[phase['name'][0]]}")
        for power in phase["orders"]:
            lines += ["", power.title()]
            retreats = {one[1]: one for one, _ in orders_of(following, power)} if following["name"][-1] == "R" else {}
            for words, failed in orders_of(phase, power):
                if words[2] in "BD":
                    lines.append(f"{'Build' if words[2] == 'B' else 'Disband'} {short(words[:2])}\tSUCCEEDS")
                    continue
                lines.append(f"{short(words)}  {'FAILS (Insufficient hold strength)' if failed else 'SUCCEEDS'}")
                if retreat := retreats.get(words[1]):
                    lines.append(f"   {'Disband' if retreat[2] == 'D' else f'Retreat to {retreat[3]}'}  SUCCEEDS")
    return "\n".join(lines)


def judge(saved):
    verbs = {
        "A": "Army",
        "F": "Fleet",
        "H": "HOLD",
        "S": "SUPPORT",
        "C": "CONVOY",
        "-": "->",
        "R": "->",
        "D": "DISBAND",
    }
    lines = []
    for number, (phase, following) in enumerate(zip(saved["phases"], saved["phases"][1:], strict=False), 1):
        name, season = phase["name"], SEASONS[phase["name"][0]]
        kind = {"M": "Movement results", "R": "Retreat orders", "A": "Adjustment orders"}[name[-1]]
        lines += ["Date: Sat, 2 Mar 2002 10:00:00 -0500", f"Subject: USAK:otter - {name} Results", ""]
        lines += [f"{kind} for {season} of {name[1:5]}.  (otter.{number:03})", ""]
        for power in phase["orders"]:
            for words, failed in orders_of(phase, power):
                text = " ".join(verbs.get(word) or NAMES.get(word, "") for word in words).strip()
                if name[-1] == "A":
                    text = f"{'Builds a' if words[2] == 'B' else 'Removes the'} {KINDS[words[0]]} in {NAMES[words[1]]}"
                entry = f"{power.title()}: {text}.{'  (*bounce, dislodged*)' * failed}"
                lines += textwrap.wrap(entry, 60, subsequent_indent=" " * 9, break_on_hyphens=False)
            lines.append("")
        if following["name"][-1] == "R":
            lines += ["The following units were dislodged:", ""]
            lines += ["The German Fleet in the North Sea can retreat to Norwegian Sea or", "Belgium or London.", ""]
        if following["name"][-1] == "A":
            lines += ["Ownership of supply centers:", ""]
            for power, own in following["state"]["centers"].items():
                lines += textwrap.wrap(f"{power.title()}:   {', '.join(map(NAMES.get, own))}.", 40) if own else []
            lines += ["Unowned:   Portugal, Tunis.", "", "Austria:   4 Supply centers,  3 Units:  Builds   1 unit.", ""]
        lines += ["The next phase of 'otter' will be Movement for Fall of 1950.", ""]
    return "\n".join(lines)


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "game.txt").write_text(text, encoding, newline="")
    (game,) = read_games(tmp_path / "game.txt")
    return game


def moves(game):
    """Positions and orders. A convoy's `VIA` is left out, as Backstabbr does."""
    return [
        (
            *(phase.state[key] for key in ("name", "units", "centers")),
            {power: sorted(one.removesuffix(" VIA") for one in own) for power, own in phase.orders.items()},
        )
        for phase in game.phases
    ]


PASTES = {
    "plain": lambda text: text,
    "from Windows": lambda text: "\ufeff" + text.replace("\n", " \r\n").replace("  ", "\N{NO-BREAK SPACE} "),
    "in colour": lambda text: re.sub(r"(?m)^(\s*)(\w+)", "\\1\x1b[1;32m\\2\x1b[0m\N{ZERO WIDTH SPACE}", text),
    "quoted": lambda text: "Here is our game!\n" + textwrap.indent(text, "> ", bool),
}


@pytest.mark.parametrize("paste", PASTES)
@pytest.mark.parametrize("layout", [webdiplomacy, backstabbr, judge])
def test_each_sites_history_gives_the_replay_of_its_json(saved, tmp_path, layout, paste):
    expected = moves(read_game(saved, "JSON"))
    everything = " ".join(
        f"{name[-1]}:{order}" for name, *_, orders in expected for own in orders.values() for order in own
    )
    assert all(re.search(kind, everything) for kind in (" C ", " S ", " R ", r"A:\S+ \S+ D", " B", "/[NSE]C"))
    game = read(tmp_path, PASTES[paste](layout(saved)))
    assert moves(game) == expected
    assert list(mismatches(game)) == []


@pytest.mark.parametrize(
    "text",
    [
        "Fall 1905\nFrance: A Par, F Spa/sc; centres: Par, Bre\nRussia: F StP (nc); centres: StP",
        "**F1905M**\nUnits\nFRANCE: Army Paris and Fleet Spain (south coast)\nRUSSIA: F STP/NC\n\nSupply centers:\n"
        "France (2): Paris, Brest\nRussia (1): St. Petersburg\nItaly: none",
        "Autumn, 1905\nFrance\n  Armies: Paris\n  Fleets: Spain (sc)\n  SCs: Brest, Paris\n"
        "Russia\n- F Stp/nc\n  SCs: StP",
        "Status of the Movement phase for Fall of 1905.  (otter.020)\n\n"
        "France:  Army  Paris.\nFrance:  Fleet Spain (south "
        "coast).\nRussia:  Fleet St. Petersburg (north coast).\n\nOwnership of supply centers:\n\nFrance:  Brest,\n"
        "    Paris.\nRussia:  St.\n    Petersburg.",
    ],
)
def test_a_list_of_units_and_centres_is_one_position(tmp_path, text):
    units, centres = (
        {"FRANCE": ["A PAR", "F SPA/SC"], "RUSSIA": ["F STP/NC"]},
        {"FRANCE": ["BRE", "PAR"], "RUSSIA": ["STP"]},
    )
    assert moves(read(tmp_path, text, "utf-16")) == [("F1905M", units, centres, {})]


def test_a_later_season_takes_its_units_from_its_orders_and_may_mix_retreats_and_removals(tmp_path):
    text = """Fall 1906
    France: centres Par, Mun, Bre
    Germany: centres Ber
    France: A Mun H, A Par H, F Bre H
    Germany: A Ber - Mun, A Kie S Ber - Mun
    France: A Mun retreats to Bur
    Germany: Do not use build order.
    France: F Bre disband"""
    game = read(tmp_path, text)
    assert [phase.name for phase in game.phases] == ["F1906M", "F1906R", "W1906A", "S1907M"]
    assert game.phases[-1].state["units"] == {"FRANCE": ["A BUR", "A PAR"], "GERMANY": ["A KIE", "A MUN"]}


def test_a_result_that_our_rules_do_not_give_is_kept_and_is_a_mismatch(tmp_path):
    game = read(tmp_path, "Spring 1901\nFrance: Army Paris -> Burgundy. (*bounce*)\nFrance: Army Marseilles -> Spain.")
    assert (game.phases[1].name, game.phases[1].state["units"]["FRANCE"]) == ("F1901M", ["A PAR", "A SPA", "F BRE"])
    assert [one.phase for one in mismatches(game)] == ["S1901M"]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("France: A Par, F Bre", "line 1 .*No phase is named"),
        ("Fall 1905\nFrance: A Par", "line 2 .*France: centres Par"),
        ("Fall 1905\nFrance: Par, Bre", "line 2 .*List units as"),
        ("Fall 1905\nFrance: A Par\nItaly: A Par", "line 3 .*Two units stand in PAR"),
        ("Fall 1905\nFrance: A Par; centres Bur", "line 2 .*not a supply centre"),
        ("Fall 1905\nFrance: A Par; centres Par, Brst", "line 2 "),
        ("Spring 1901\nFrance\nA Pariss - Bur", "line 3 .*Did you mean Paris"),
        ("Spring 1901\nFrance\nPariss - Bur", "line 3 .*Did you mean Paris"),
        ("Spring 1901\nFrance\nA Par - Bur\nA Mar", "line 4 .*does not say what"),
        ("Spring 1901\nFrance\nF Bre - Atlantic", "line 3 .*could be"),
        ("Spring 1901\nFrance\nA Par - Bur\nGermny\nA Mun H", "line 5 .*MUN is GERMANY's"),
        ("Spring 1901\nA Par - Bur\nA Par - Pic", "line 3 .*Line 2 gives that unit another order"),
        ("Spring 1901\nA Par - Bur\nFall 1901\nA Par - Pic", "line 4 .*no unit in Paris.*F1901M"),
        ("Spring 1901\nA Par - Bur\nSpring 1902\nA Bur - Pic", "line 4 .*no orders for F1901M"),
        ("Spring 1901\nF Bre - MAO\nFall 1901\nF MAO - Spa", "line 4 .*SPA/NC or SPA/SC"),
        ("Spring 1901\nA Par - Bur\nA Mar retreats to Spa", "line 3 .*no unit was dislodged"),
        ("Spring 1901\nBuild A Par", "line 2 .*winter"),
        ("Spring 1901\n" + "x" * 1001, "line 2 .*longer than 1000"),
        ("Spring 1901" + "\n" * 50_000, "more than 50,000 lines"),
        ("We met in Spring 1901.", "no orders and no units"),
    ],
    ids=lambda value: value[:40],
)
def test_what_is_ambiguous_is_refused_with_its_line(tmp_path, text, error):
    with pytest.raises(InputError, match=f"game.txt: .*{error}"):
        read(tmp_path, text)


def test_a_folder_stands_for_its_histories_and_not_for_its_notes(tmp_path):
    (tmp_path / "game.txt").write_text("Spring 1901\nFrance: A Par - Bur")
    (tmp_path / "notes.txt").write_text("In Spring 1901 France did well.")
    assert game_files(tmp_path) == [tmp_path / "game.txt"]
