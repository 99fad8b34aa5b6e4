import pytest

from detente.envs.engine.batch import Engine
from detente.envs.order_errors import check_orders
from detente.policies.agents import turn_in

CENTRES = {"FRANCE": ["PAR", "MAR", "BRE", "SPA", "POR"], "RUSSIA": ["STP"]}
POSITIONS = {
    "S1902M": {"units": {"FRANCE": ["A PAR", "A MAR", "F MAO", "F GAS", "A BRE"], "GERMANY": ["A MUN"]}},
    "S1902R": {
        "units": {"FRANCE": ["*A BUR", "*F GAS", "A PAR"], "GERMANY": ["A BUR", "A GAS"]},
        "retreats": {"FRANCE": {"A BUR": ["PIC"], "F GAS": ["SPA/NC"]}},
    },
    "W1902A": {"units": {"FRANCE": ["A MAR"]}},
}


def check(phase, text, power="FRANCE"):
    return check_orders(turn_in(Engine(), {"name": phase, "centers": CENTRES, **POSITIONS[phase]}, power, 0), [text])


@pytest.mark.parametrize(
    ("phase", "text", "cause"),
    [
        ("S1902M", "mar - mun", "Marseilles is not adjacent to Munich."),
        ("S1902M", "bre - lon", "Brest is not adjacent to London, and no chain of fleets joins them."),
        ("S1902M", "mun - bur", "The unit in Munich is Germany's, not yours."),
        ("S1902M", "pic - bel", "There is no unit in Picardy."),
        ("S1902M", "F PAR - BUR", "The unit in Paris is an army, not a fleet."),
        ("S1902M", "par - burgundi", "There is no place called Burgundi. Did you mean Burgundy (BUR)?"),
        ("S1902M", "par - xyzzy", "There is no place called Xyzzy."),
        ("S1902M", "gas - atlantic", "Atlantic could be Mid-Atlantic Ocean or North Atlantic Ocean."),
        ("S1902M", "mao - spa", "Which coast? Order F MAO - SPA/NC or F MAO - SPA/SC."),
        ("S1902M", "gas - spa/sc", "That coast is out of reach. Order F GAS - SPA/NC."),
        ("S1902M", "mao - spa/ec", "Spain has only SPA/NC and SPA/SC."),
        ("S1902M", "gas - bur", "A fleet cannot enter Burgundy, which is inland."),
        ("S1902M", "gas - mar", "Gascony and Marseilles share no stretch of coast."),
        ("S1902M", "bre - eng", "An army cannot enter English Channel."),
        ("S1902M", "mar s par", "A unit supports only where it could move. Marseilles is not adjacent to Paris."),
        ("S1902M", "mar s par - pie", "Paris is not adjacent to Piedmont."),
        ("S1902M", "gas c bre - spa", "Only a fleet at sea can convoy."),
        ("S1902M", "mao c bre - lon", "No chain of fleets through Mid-Atlantic Ocean leads from Brest to London."),
        ("S1902M", "par disband", "A unit is disbanded only when it is dislodged, or in winter."),
        ("S1902M", "waive", "You have no build to waive."),
        ("S1902R", "bur - par", "Paris is occupied."),
        ("S1902R", "bur - mun", "Munich had a standoff, or the attack came from there."),
        ("S1902R", "bur h", "A dislodged unit must retreat or disband."),
        ("S1902R", "par - pic", "There is no dislodged unit in Paris."),
        ("W1902A", "F PAR B", "A fleet cannot be built in Paris, which is inland."),
        ("W1902A", "A MAR B", "Marseilles is not empty."),
        ("W1902A", "A SPA B", "Spain is not one of your home centres."),
        ("W1902A", "build brest", "Say what to build, as in A BRE B for an army or F BRE B for a fleet."),
        ("W1902A", "mar d", "You have no unit to disband this winter."),
    ],
)
def test_each_mistake_has_its_cause(phase, text, cause):
    assert check(phase, text) == [(text, None, cause)]


@pytest.mark.parametrize(
    ("phase", "text", "orders"),
    [
        ("S1902M", "bre - por, mao convoys bre to por", ["A BRE - POR VIA", "F MAO C A BRE - POR"]),
        ("S1902M", "Army Paris, hold", ["A PAR H"]),
        ("S1902M", "par - bur | mar - spa | a centre | bre h", ["A PAR - BUR", "A MAR - SPA", "A BRE H"]),
        ("S1902M", "mar s par, to bur", ["A MAR S A PAR - BUR"]),
        ("S1902M", "#1 par - bur (wait for Munich)", ["A PAR - BUR"]),
        ("S1902R", "bur disband\ngas retreats to Spain", ["A BUR D", "F GAS R SPA/NC"]),
        ("W1902A", "build paris; waive; Do not use build order.", ["A PAR B", None, None]),
    ],
)
def test_what_can_mean_only_one_order_is_taken(phase, text, orders):
    assert [(one.order, one.problem) for one in check(phase, text)] == [(order, None) for order in orders]


@pytest.mark.parametrize(
    "joint",
    [*"|/\\+:#([\t \N{BULLET}\N{EM DASH}", "//", "||", "\n# ", "\n(", ". ", " so ", " plus ", " while ", " CUT "],
)
def test_no_order_is_dropped_in_silence(joint):
    for first, second in (
        ("A PAR - BUR", "A MAR - SPA"),
        ("par s bre", "mar h"),
        ("F GAS - MAO", "A MAR suports A PAR"),
    ):
        checked = check("S1902M", f"{first} {joint} {second}")
        assert len(checked) == 2 or checked[0].problem, (first, second)


def test_a_waiver_hides_no_build():
    assert all(check("W1902A", text)[0].problem for text in ("A PAR B waive", "waive (A PAR B)", "A PAR B / waive"))


def test_a_fleet_is_built_on_a_coast():
    assert check("W1902A", "F STP B", "RUSSIA")[0].problem == "Which coast? Order F STP/NC B or F STP/SC B."


def test_a_mistake_spoils_no_other_order():
    assert [one.order for one in check("S1902M", "par - bur, mar - mun, mao h")] == ["A PAR - BUR", None, "F MAO H"]
