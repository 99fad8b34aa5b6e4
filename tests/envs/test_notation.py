from random import Random

import diplomacy
import pytest

from detente.envs.engine.batch import Engine
from detente.envs.errors import InputError
from detente.envs.grammar import split_orders
from detente.envs.maps import MAP_NAMES, load_map
from detente.envs.notation import order_text, parse_order
from detente.envs.orders import NO_ORDER, WAIVE, kind_of
from detente.envs.positions import board_state, phase_name, state_board
from detente.envs.submission import submit
from detente.envs.vocabulary import find_place, place_names, words
from experiments.scenarios import crowded_position

MAP = load_map("standard")
UNITS = {"FRANCE": ["A PAR", "F GAS", "F MAO", "A BRE", "A MAR"], "RUSSIA": ["F STP/SC"], "ENGLAND": ["F NTH", "A LON"]}


def board(name="S1901M", units=UNITS, centres=None):
    return state_board(MAP, {"name": name, "units": units, "centers": centres or {}})[0]


@pytest.mark.parametrize("name", MAP_NAMES)
def test_every_offered_order_survives_its_text(name):
    engine = Engine(name)
    for seed in range(8):
        boards = crowded_position(engine.map, Random(seed))
        for order in engine.turns(boards)[1].options.tolist():
            assert kind_of(order) == WAIVE or parse_order(engine.map, boards[0], order_text(engine.map, order)) == order


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("a par-bur", "A PAR - BUR"),
        ("  A\tPAR\N{NO-BREAK SPACE} ->  bur. ", "A PAR - BUR"),
        ("par \N{EN DASH} bur", "A PAR - BUR"),
        ("Army Paris to Burgundy", "A PAR - BUR"),
        ("F Mid-Atlantic Ocean - Spain (nc)", "F MAO - SPA/NC"),
        ("F North Sea convoys A London - Norway", "F NTH C A LON - NWY"),
        ("F MID - NAT", "F MAO - NAO"),
        ("F GAS - SPA", "F GAS - SPA/NC"),
        ("F MAO - SPA", "F MAO - SPA"),
        ("F STP - BOT", "F STP/SC - BOT"),
        ("F STP / NC - BOT", "F STP/SC - BOT"),
        ("A MAR - SPA/NC", "A MAR - SPA"),
        ("A BRE - SPA/NC VIA", "A BRE - SPA/NC VIA"),
        ("A LON - NTH - BEL", "A LON - BEL VIA"),
        ("a lon - bel via convoy", "A LON - BEL VIA"),
        ("A PAR supports bre holds", "A PAR S A BRE"),
        ("F GAS S A MAR - SPA/SC", "F GAS S A MAR - SPA"),
        ("build f stp(nc)", "F STP/NC B"),
        ("Build A Paris", "A PAR B"),
        ("Build a fleet in St. Petersburg (North Coast).", "F STP/NC B"),
        ("Paris builds an army", "A PAR B"),
        ("Destroy the unit at Paris.", "A PAR D"),
        ("mar supports par - bur", "A MAR S A PAR - BUR"),
        ("F MAO - Spain (north coast)", "F MAO - SPA/NC"),
        ("mao to the south coast of Spain", "F MAO - SPA/SC"),
        ("F MAO - SPA-NC", "F MAO - SPA/NC"),
        ("F Mao -> SpaSC", "F MAO - SPA/SC"),
        ("F MAO - SPA (n)", "F MAO - SPA/NC"),
        ("Fleet Saint Petersburg - Gulf of Bothnia", "F STP/SC - BOT"),
        ("The army at Paris move to Burgundy. (fail) (dislodged)", "A PAR - BUR"),
        ("The army at Marseilles support move to Burgundy from Paris.", "A MAR S A PAR - BUR"),
        ("The army at Paris support hold to Brest.", "A PAR S A BRE"),
        ("The fleet at North Sea convoy to Norway from London.", "F NTH C A LON - NWY"),
        ("The army at London move to Norway via convoy.", "A LON - NWY VIA"),
        ("A Lon - Nwy (by convoy)", "A LON - NWY VIA"),
        ("A LON - NWY via North Sea", "A LON - NWY VIA"),
        ("A Par \N{RIGHTWARDS ARROW} Bur\tFAILS Attack strength is not greater than that of Mun", "A PAR - BUR"),
        ("France: A PAR --> BUR (*bounce*)", "A PAR - BUR"),
        ("A PAR S French A BRE", "A PAR S A BRE"),
        ("Move the Paris army to Burgundy", "A PAR - BUR"),
        ("A PAR moves from Paris to Burgundy", "A PAR - BUR"),
        ("Support Paris to Burgundy with Marseilles", "A MAR S A PAR - BUR"),
        ("Support Paris to Burgundy from Marseilles", "A MAR S A PAR - BUR"),
        ("A MAR S (A PAR - BUR)", "A MAR S A PAR - BUR"),
        ("A MAR S A PAR marching to BUR", "A MAR S A PAR - BUR"),
        ("A PAR S A BRE (in case of Picardy)", "A PAR S A BRE"),
        ("A PAR S A BRE (Picardy)", "A PAR S A BRE"),
        ("2. **A MAR (Marseilles) - SPA (Spain)**", "A MAR - SPA"),
        ("A MAR - SPA  # a free centre", "A MAR - SPA"),
        ("F GAS - MAO: then Portugal", "F GAS - MAO"),
        ("F GAS - MAO to reach Portugal", "F GAS - MAO"),
        ("A PAR - BUR \N{EM DASH} guards the east", "A PAR - BUR"),
        ("A BRE - PIC (stops A LON - PIC)", "A BRE - PIC"),
        ("A PAR - BUR (Paris to Burgundy)", "A PAR - BUR"),
        ("A MAR S A PAR - BUR (helps A PAR - BUR)", "A MAR S A PAR - BUR"),
        ("A MAR - SPA (gets a build in Marseilles)", "A MAR - SPA"),
        ("A MAR S A PAR (to BUR)", "A MAR S A PAR - BUR"),
        ("A BRE - GAS: via convoy", "A BRE - GAS VIA"),
        ("| A MAR | supports | A PAR - BUR |", "A MAR S A PAR - BUR"),
        ("Spring 1901 orders: Paris holds position", "A PAR H"),
        ("F MAO - N Atlantic", "F MAO - NAO"),
        ("F GAS S A BRE - Mid Atl - SPA", "F GAS S A BRE - SPA"),
    ],
)
def test_orders_as_people_type_them(typed, meant):
    assert order_text(MAP, parse_order(MAP, board(), typed)) == meant


@pytest.mark.parametrize(
    "text",
    [
        "",
        "A PAR",
        "F PAR H",
        "A BUR H",
        "A PAR - XYZ",
        "A PAR S A BUR",
        "F NTH S F STP/NC",
        "F NTH C A LON",
        "PAR B",
        "A PAR H; A BRE H",
        "A PAR - BUR, A MAR - SPA",
        "A PAR - BUR and A MAR - SPA",
        "A PAR does not move to BUR",
        "A PAR - BUR if Germany agrees",
        "A PAR - BUR or PIC",
        "A MAR S A PAR - Burgundi",
        "A MAR S A PAR - Atlantis",
        "A MAR S Atlantis - GAS",
        "Support Marseilles to Gascony",
        "A PAR H" + " " * 500,
        "A PAR suports A BRE",
        "Paris defends Brest",
        "A PAR A BRE",
        "Paris + Brest",
        "A PAR <- BUR",
        "~~A PAR - BUR~~",
        "A PAR != BUR",
        "A PAR - BUR (also hold Marseilles)",
        "A MAR S A PAR - BUR (with A PAR - BUR)",
        "Avoid A PAR - BUR",
        "A PAR - BUR maybe",
        "A MAR S A PAR Atlantis",
        "A MAR S A PAR for BUR",
        "A MAR S A PAR (marchng to BUR)",
        "A PAR - BUR via GAS",
        "F GAS - MAO - BRE",
        "gas - mao - bre",
        "F NTH C A LON - BEL A YOR - EDI",
        "A BRE - MAO F ENG - PIC",
        "A PAR - BUR (A MAR - SPA)",
        "A PAR - BUR (or A PAR - PIC)",
        "A PAR - BUR # also Marseilles to Spain",
        "A PAR - BUR // A MAR suports A PAR",
        "A PAR - BUR SUCCEEDS A MAR - SPA SUCCEEDS",
        "A PAR B (build a fleet in Brest too)",
    ],
)
def test_text_that_is_no_order(text):
    assert parse_order(MAP, board(), text) == NO_ORDER


@pytest.mark.parametrize("name", MAP_NAMES)
def test_a_misspelt_or_an_added_word_never_makes_another_order(name):
    engine, rng, refused = Engine(name), Random(0), 0
    game_map, boards = engine.map, crowded_position(engine.map, Random(0))
    names = {place: [full] for place, full in place_names(game_map).items()}
    for order in rng.choices(engine.turns(boards)[1].options.tolist(), k=120):
        parts = worded(names, order_text(game_map, order), rng).split()
        word = parts[at := rng.randrange(len(parts))]
        letter = rng.randrange(len(word))
        typo = word[:letter] + rng.choice(["", "q", "z", word[letter] * 2]) + word[letter + 1 :]
        added = rng.choice(["quickly", "defends", "never", "because", "for", "maybe", "xyz", "now", "(", "|", "#"])
        texts = [[*parts[: at + (side := rng.randrange(2))], added, *parts[at + side :]]]
        if any(one.role in ("other", "stop") for one in words(game_map, typo)):  # `BUR` for `BUL` is no misspelling
            texts.append([*parts[:at], typo, *parts[at + 1 :]])
        for text in map(" ".join, texts):
            read = parse_order(game_map, boards[0], text)
            assert read in (order, NO_ORDER), text
            refused += read == NO_ORDER
    assert refused > 100


@pytest.mark.parametrize(
    ("name", "text", "place"),
    [
        ("standard", "North Atlantic", "NAO"),
        ("standard", "W. Mediterranean", "WES"),
        ("standard", "Atlantic", None),
        ("standard", "North", None),
        ("ancmed", "Ionian", "ION"),
        ("ancmed", "Tacape", "GOT"),
        ("modern", "East Black Sea", "EBS"),
        ("modern", "Western Med", "WME"),
        ("modern", "Black Sea", None),
        ("modern", "Gibraltar", "GIB"),
    ],
)
def test_a_short_name_of_a_sea_must_fit_one_place(name, text, place):
    assert find_place(load_map(name), text) == place


def test_a_remark_can_be_ruled_out():
    assert parse_order(MAP, board(), "A PAR - BUR (perhaps)", remarks=False) == NO_ORDER
    assert parse_order(MAP, board(), "my army in Paris to Burgundy", remarks=False) != NO_ORDER


def test_a_paste_is_split_into_its_orders():
    paste = """Spring 1901
    France:
    The fleet at St. Petersburg (South Coast) hold. (dislodged)
    A Par - Bur\tSUCCEEDS
    FAILS Attack strength is too low
    mar - spa (free, and near), bre h; gas - spa and mao - por.  Build Paris
    A LON - BEL, via convoy  # slow, but safe
    """
    assert split_orders(MAP, paste) == [
        "The fleet at St. Petersburg (South Coast) hold",
        "A Par - Bur\tSUCCEEDS",
        *("mar - spa (free, and near)", "bre h", "gas - spa", "mao - por", "Build Paris"),
        "A LON - BEL, via convoy  # slow, but safe",
    ]


def worded(names, order, rng):
    """An order in the package's long words, with any of its names for each place."""
    long = {
        "A": ["Army", "the army in", ""],
        "F": ["Fleet", "fleet at", ""],
        "-": ["->", "to", "moves to", "attacks", ""],
        "S": ["supports", "SUPPORT", "is supporting"],
        "C": ["convoys", "will convoy"],
        "H": ["holds", "holding"],
        "VIA": ["via convoy"],
    }
    return " ".join(rng.choice([word, *long.get(word, names.get(word, []))]) for word in order.split())


@pytest.mark.parametrize("name", MAP_NAMES)
def test_what_the_package_takes_is_read_the_same(name):
    engine, game, rng, taken = Engine(name), diplomacy.Game(map_name=name), Random(0), 0
    names = {place: [full.title()] for full, place in game.map.loc_name.items()}
    for alias, place in game.map.aliases.items():
        names.get(place, []).append(alias.replace("\\", "of").lower())
    boards = crowded_position(engine.map, Random(0))
    game.set_state(board_state(engine.map, boards[0]))
    for order in rng.choices(engine.turns(boards)[1].options.tolist(), k=300):
        power = engine.map.powers[boards["owner"][0, engine.map.index[order_text(engine.map, order)[2:5]]]]
        game.clear_orders()
        game.set_orders(power, [text := worded(names, order_text(engine.map, order), rng)])
        if game.get_orders(power) == [order_text(engine.map, order)]:
            assert parse_order(engine.map, boards[0], text) == order, text
            taken += 1
    assert taken > 100


def test_any_text_is_accepted_or_refused():
    rng, vocabulary = Random(0), "A F PAR gas SPA /NC (sc) - - S C H R B D VIA St. Petersburg Gulf of \0 ß İ . * ( 1"
    parts = vocabulary.split()
    texts = [rng.choice(["", " "]).join(rng.choices(parts, k=rng.randint(1, 6))) for _ in range(5000)]
    orders, refused = submit(MAP, board(), {"FRANCE": texts})
    assert orders.any()
    assert len(refused["FRANCE"]) > 4800


def given(position, texts):
    orders, refused = submit(MAP, position, texts)
    return [order_text(MAP, order) for order in orders if order], refused


def test_the_last_legal_move_counts():
    texts = {"france": ["A PAR - BUR", "A PAR - PIC", "A PAR - MUN", "A LON H"]}
    assert given(board(), texts) == (["A PAR - PIC"], {"france": ["A PAR - MUN", "A LON H"]})


def test_the_first_builds_count():
    winter = board("W1901A", {"FRANCE": ["A BUR", "A PIC"]}, {"FRANCE": ["BRE", "MAR", "PAR"]})
    texts = {"FRANCE": ["waive", "F PAR B", "A PAR B", "F BRE B"]}
    assert given(winter, texts) == (["A PAR B"], {"FRANCE": ["F PAR B", "F BRE B"]})


@pytest.mark.parametrize(("name", "first"), [("standard", "S1901M"), ("ancmed", "S0001M"), ("modern", "S1994M")])
def test_each_map_has_its_own_calendar(name, first):
    game_map = load_map(name)
    assert phase_name(game_map, game_map.opening[0]) == first
    assert state_board(game_map, board_state(game_map, game_map.opening[0])) == game_map.opening


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"name": "W1901M"}, "not a phase"),
        ({"units": {"FRANCE": ["A NTH"]}}, "not a unit that can stand"),
        ({"units": {"FRANCE": ["F SPA/NC"], "ITALY": ["A SPA"]}}, "Two units stand in SPA"),
        ({"units": {"FRANCE": ["*A PAR"]}}, "outside a retreat phase"),
        ({"units": {"FRANC": ["A PAR"]}}, "Did you mean 'FRANCE'"),
        ({"centres": {"FRANCE": ["BUR"]}}, "not a supply centre"),
    ],
)
def test_impossible_positions_are_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        board(**change)
