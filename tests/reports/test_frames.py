"""What the pages say of a phase: the causes of results, the deals, and the moments of a game."""

import pytest

from detente.envs.saved.games import read_game
from detente.reports.pages.frames import frames
from detente.reports.pages.replay import moments


def phase(name, orders, said=(), centres=None, units=None):
    """Each power has the units that it orders."""
    units = units or {power: [" ".join(text.split()[:2]) for text in own] for power, own in orders.items()}
    messages = [
        {"sender": sender, "recipient": recipient, "message": text, "round": number}
        for number, (sender, recipient, text) in enumerate(said)
    ]
    return {"name": name, "state": {"units": units, "centers": centres or {}}, "orders": orders, "messages": messages}


def shown(*phases):
    return list(frames(read_game({"phases": list(phases)}, "The game")))


@pytest.mark.parametrize(
    ("french", "german", "causes"),
    [
        (["A PAR - BUR"], ["A MUN H"], {}),
        (
            ["A PAR - BUR"],
            ["A MUN - BUR"],
            {
                "A PAR": "bounced with Germany's A MUN (1 against 1)",
                "A MUN": "bounced with France's A PAR (1 against 1)",
            },
        ),
        (
            ["A PAR - BUR", "A PIC S A PAR - BUR"],
            ["A BUR H", "A BEL - PIC"],
            {
                "A PAR": "bounced with Germany's A BUR (1 against 1)",
                "A PIC": "support cut from Belgium",
                "A BUR": "held against France's A PAR",
                "A BEL": "bounced with France's A PIC (1 against 1)",
            },
        ),
        (
            ["A PAR - BUR", "A MAR S A PAR - BUR"],
            ["A BUR H", "A MUN - BUR"],
            {
                "A PAR": "dislodged Germany's A BUR (2 against 1)",
                "A BUR": "dislodged by France's A PAR (2 against 1)",
                "A MUN": "lost Burgundy to France's A PAR (1 against 2)",
            },
        ),
        (
            ["A PAR - PIC", "A MAR S A PAR - BUR", "A GAS S A PAR"],
            [],
            {
                "A MAR": "France's A PAR was not ordered to Burgundy",
                "A GAS": "France's A PAR was ordered to move, so it could not be supported in place",
            },
        ),
        (
            ["A PAR - BUR", "A BUR H"],
            [],
            {"A PAR": "bounced with France's A BUR: a power cannot dislodge its own unit"},
        ),
        (["A BRE - LON VIA", "F ENG H"], [], {"A BRE": "no fleet was ordered to convoy the army"}),
        (
            ["A BRE - LON VIA", "F ENG C A BRE - LON"],
            ["F NTH - ENG", "F IRI S F NTH - ENG"],
            {
                "A BRE": "the convoy broke, with France's F ENG dislodged",
                "F ENG": "dislodged by Germany's F NTH (2 against 1)",
                "F NTH": "dislodged France's F ENG (2 against 1)",
            },
        ),
        (
            ["A POR H"],
            ["A SPA - POR", "F MAO S A SPA - POR"],
            {
                "A POR": "dislodged by Germany's A SPA (2 against 1), and disbanded with nowhere to retreat",
                "A SPA": "dislodged France's A POR (2 against 1)",
            },
        ),
    ],
)
def test_each_result_has_its_cause(french, german, causes):
    (frame,) = shown(phase("S1901M", {"FRANCE": french, "GERMANY": german}))
    assert {order.text[:5]: order.cause for order in frame.orders if order.cause} == causes


def test_an_illegal_order_and_a_failed_retreat_have_causes():
    moves, retreats = shown(
        phase("S1901M", {"FRANCE": ["A PAR - MUN"]}),
        phase(
            "S1901R",
            {"FRANCE": ["A PAR R BUR"], "GERMANY": ["A MUN R BUR"]},
            units={"FRANCE": ["*A PAR"], "GERMANY": ["*A MUN"], "ITALY": ["A PAR", "A MUN"]},
        ),
    )
    assert (moves.orders[-1].results, moves.orders[-1].cause) == (["illegal"], "Paris is not adjacent to Munich.")
    assert {order.cause for order in retreats.orders} == {
        "disbanded, since France's A PAR retreated there too",
        "disbanded, since Germany's A MUN retreated there too",
    }


OFFER = ("GERMANY", "FRANCE", "I propose peace.")
REQUEST = ("GERMANY", "FRANCE", "Could you support Munich to Ruhr?")
DENIAL = ("FRANCE", "GERMANY", "I will not order A BUR - MUN.")


@pytest.mark.parametrize(
    ("said", "order", "deal"),
    [
        ([OFFER], None, ("peace", "open", [], [])),
        ([OFFER], "A BUR H", ("peace", "unanswered", [], [])),
        ([OFFER, ("FRANCE", "GERMANY", "I accept.")], None, ("peace", "agreed", [], [])),
        ([OFFER, ("FRANCE", "GERMANY", "I refuse peace.")], "A BUR - MUN", ("peace", "refused", ["FRANCE"], [])),
        ([OFFER, ("FRANCE", "GERMANY", "I accept.")], "A BUR H", ("peace", "kept", [], [])),
        ([OFFER, ("FRANCE", "GERMANY", "I accept.")], "A BUR - MUN", ("peace", "broken", ["FRANCE"], ["A BUR - MUN"])),
        ([REQUEST], None, ("A BUR S A MUN - RUH", "open", [], [])),
        ([REQUEST, ("FRANCE", "GERMANY", "No.")], None, ("A BUR S A MUN - RUH", "refused", ["FRANCE"], [])),
        (
            [REQUEST, ("FRANCE", "GERMANY", "Yes.")],
            "A BUR H",
            ("A BUR S A MUN - RUH", "broken", ["FRANCE"], ["A BUR H"]),
        ),
        ([("FRANCE", "GERMANY", "I will order A BUR H.")], "A BUR H", ("A BUR H", "kept", [], [])),
        ([DENIAL], None, ("A BUR - MUN", "agreed", [], [])),
        ([DENIAL, DENIAL], "A BUR H", ("A BUR - MUN", "kept", [], [])),
        ([DENIAL], "A BUR - MUN", ("A BUR - MUN", "broken", ["FRANCE"], ["A BUR - MUN"])),
    ],
)
def test_a_deal_has_a_state_and_names_who_refused_or_broke_it(said, order, deal):
    orders = {"FRANCE": [order], "GERMANY": ["A MUN H"]} if order else {}
    (frame,) = shown(phase("S1901M", orders, said, {"GERMANY": ["MUN"]}, {"FRANCE": ["A BUR"], "GERMANY": ["A MUN"]}))
    assert [(one.terms, one.state, one.by, one.breaches) for one in frame.deals] == [deal]


@pytest.mark.parametrize("refused_first", [False, True])
@pytest.mark.parametrize(("one", "other"), [("FRANCE", "GERMANY"), ("GERMANY", "FRANCE")])
def test_an_alliance_names_its_proposer_for_as_long_as_it_stands(one, other, refused_first):
    said = [(other, one, "I propose an alliance."), (one, other, "I refuse an alliance.")] * refused_first
    said += [(one, other, "I propose an alliance."), (other, one, "I accept an alliance.")]
    holds = {"FRANCE": ["A BUR H"], "GERMANY": ["A MUN H"]}
    phases = phase("S1901M", holds, said), phase("F1901M", holds, [(other, one, "I propose an alliance.")])
    game = read_game({"phases": [*phases, phase("S1902M", holds)]}, "The game")
    for frame in (*frames(game), *frames(game, first=2)):
        assert [(deal.sender, deal.recipient) for deal in frame.deals] == [(one, other)]


def test_webdiplomacy_line_breaks_are_line_breaks():
    (frame,) = shown(phase("S1901M", {"FRANCE": ["A PAR H"]}, [("FRANCE", "ITALY", "Hello,~N~~N~Italy")]))
    assert frame.messages[0].text == "Hello,\n\nItaly"


def test_the_moments_are_the_analysis_and_the_largest_falls_in_value():
    peace = [OFFER, ("FRANCE", "GERMANY", "I accept peace.")]
    before, after = {"FRANCE": ["PAR"], "GERMANY": ["MUN"]}, {"FRANCE": ["PAR", "MUN"]}
    phases = [
        phase("S1901M", {"FRANCE": ["A PAR - BUR"], "GERMANY": ["A MUN H"]}, centres=before),
        phase("F1901M", {"FRANCE": ["A BUR - MUN"], "GERMANY": ["A MUN - RUH"]}, peace, before),
        phase("W1901A", {}, centres=after, units={"FRANCE": ["A MUN"], "GERMANY": ["A RUH"]}),
    ]
    game = read_game({"phases": phases}, "The game")
    values = [dict.fromkeys(game.map.powers, 0.0) | {"FRANCE": 1 - one, "GERMANY": one} for one in (0.4, 0.5, 0.05)]
    assert [(one.phase, one.kind, one.text) for one in moments(game, values)] == [
        (0, "costly", "France's value fell from 60% to 50%"),
        (1, "turning", "France took the lead"),
        (1, "turning", "Germany lost its last centre"),
        (1, "betrayal", "France betrayed Germany with A BUR - MUN"),
        (1, "costly", "Germany's value fell from 50% to 5%"),
    ]
