"""The Diplomacy Adjudicator Test Cases on the compiled engine: the package's own, and those of DATC 3.0."""

import json
import re
from pathlib import Path

import diplomacy
import numpy as np
import pytest
from diplomacy.tests import test_datc as package
from diplomacy.utils import order_results

from detente.envs.board import NOBODY, WINTER, is_movement
from detente.envs.engine.batch import Engine
from detente.envs.notation import RESULT_FLAGS, order_text, parse_order, piece_text
from detente.envs.orders import DISBANDED, DISLODGED, NO_ORDER, destination_of, is_move, kind_of
from detente.envs.positions import board_state, order_givers, state_board
from detente.envs.submission import submit

DATC = Path(__file__).parents[3] / "shared" / "datc" / "datc.json"
ENGINE = Engine()
MAP = ENGINE.map
WORDS = {str(word): word for word in vars(order_results).values() if isinstance(word, order_results.OrderResult)}


class CompiledGame(diplomacy.Game):
    """A `Game` that only stores a position. Our engine judges its orders and fills in what the cases look at."""

    def __init__(self):
        self.texts = {}
        super().__init__()

    def set_orders(self, power, orders):
        self.texts.setdefault(power, []).extend([orders] if isinstance(orders, str) else orders)

    def process(self):
        boards, name = state_board(MAP, self.get_state()), self.get_current_phase()
        board = boards.copy()[0]
        orders, refused = submit(MAP, board, self.texts)
        flags = ENGINE.step(boards, orders[None])[0]
        results = {}
        for text in (text for own in refused.values() for text in own if not is_movement(board["phase"])):
            results.setdefault(" ".join(text.split()[:2]), []).append(order_results.VOID)
        self.ordered_units = {"": [" ".join(order_text(MAP, order).split()[:2]) for order in orders if order]}
        self.command, self.popped, self.dislodged, self.texts = {}, [], {}, {}
        if board["phase"] == WINTER:
            gone = (board["owner"] != NOBODY) & (boards["owner"][0] == NOBODY)
            for unit in {*self.ordered_units[""], *(piece_text(MAP, piece) for piece in board["piece"][gone])}:
                results.setdefault(unit, []).append(order_results.OK)
        else:
            self._note_results(board, orders, flags, results)
        self.set_state(board_state(MAP, boards[0]), clear_history=False)
        self.result_history.put(self._phase_wrapper_type(name), results)

    def _note_results(self, board, orders, flags, results):
        pieces = board["piece" if is_movement(board["phase"]) else "dislodged_piece"]
        for place in np.flatnonzero(order_givers(board) != NOBODY):
            unit = piece_text(MAP, pieces[place])
            results.setdefault(unit, []).extend(
                WORDS[word] for word, flag in RESULT_FLAGS.items() if flags[place] & flag
            )
            self.command[unit] = orders[place]
            if flags[place] & DISBANDED:
                self.popped.append(unit)
            if flags[place] & DISLODGED:
                arrived = (
                    is_move(kind_of(orders)) & (flags == 0) & (MAP.tables["province"][destination_of(orders)] == place)
                )
                self.dislodged[unit] = MAP.locations[np.flatnonzero(arrived).item()]


class TestPackageCases(package.TestDATC):
    create_game = staticmethod(CompiledGame)


# Cases whose verdict in the file is not the package's. The docs give the reason for each.
DEPARTURES = {
    *("a05", "b02", "b09", "b10", "b12", "b15", "g02-1971", "g07-1971", "g08", "g11", "g19-1971", "h01", "h02", "h03"),
    *("j03-2023", "j06-2023", "j09-second-2023", "j10-2023", "j11-2023"),
}


def play(game, orders):
    """Whether each order succeeded. A support succeeds if it is given, and a hold or convoy if its unit stays."""
    lines = [(power_of(line), text_of(line)) for line in orders]
    before = state_board(MAP, game.get_state())[0]
    for power in {power for power, _ in lines}:
        game.set_orders(power, [text for giver, text in lines if giver == power])
    accepted, _ = submit(MAP, before, {power: [text for giver, text in lines if giver == power] for power, _ in lines})
    game.process()
    results, verdicts = game.result_history.last_value(), []
    for power, text in lines:
        order = parse_order(MAP, before, text)
        if (
            order == NO_ORDER
            or order not in accepted
            or order_givers(before)[MAP.index[text[2:5]]] != MAP.power_index(power)
        ):
            verdicts.append(False)
            continue
        words = {str(word) for word in results[" ".join(order_text(MAP, order).split()[:2])]} - {""}
        stays = text.endswith(" H") or " C " in text
        verdicts.append(not words & {"dislodged"} if stays else not words)
    return dict(zip(orders, verdicts, strict=True))


def power_of(line):
    return next(power for power in MAP.powers if power.startswith(line[:3]))


def text_of(line):
    text = re.sub(r"\((\w\w)\)", r"/\1", line[5:].upper().replace("->", "-").replace(" VIA CONVOY", " VIA"))
    text = re.sub(r"\b(HOLD|SUPPORT|BUILD|DISBAND)S?\b", lambda word: word[0][0], text).replace("CONVOYS", "C A")
    return re.sub(r"\bNOR\b", "NWY", text)


def run_case(case, game):
    """The orders whose verdict differs from the file's, and the position that is left."""
    moves = case.get("preceding_main_phase", case)["orders"]
    game.clear_units()
    standing = [*(moves if case["phase"] != "Build" else ()), *case.get("starting_state", ())]
    for line in standing:
        game.set_units(power_of(line), " ".join(text_of(line).split()[:2]))
    if case["phase"] == "Build":
        for line in standing:
            game.set_centers(power_of(line), text_of(line)[2:5])
        for place, power in case.get("occupiers", {}).items():
            game.set_centers(power_of(power), place.upper())
        game.set_current_phase("W1901A")
    verdicts, expected = play(game, moves), dict(moves)
    wrong = [line for line, verdict in expected.items() if verdict and verdicts[line] != (verdict == "Succeeds")]
    if case["phase"] == "Retreat":
        verdicts = play(game, case["orders"]) if game.phase_type == "R" else dict.fromkeys(case["orders"], False)
        wrong += [
            line for line, verdict in case["orders"].items() if verdict and verdicts[line] != (verdict == "Succeeds")
        ]
    wrong += [line for line in case.get("civil_disorder", ()) if text_of(line) in game.get_units(power_of(line))]
    return wrong, {power: sorted(units) for power, units in game.get_units().items()}


def case_id(case):
    return "-".join(
        filter(
            None,
            (case["name"][2:5], *re.findall(r"(variant|second)_(?:an|scenario)", case["name"]), case.get("edition")),
        )
    )


CASES = json.loads(DATC.read_text(encoding="utf-8"))["cases"] if DATC.exists() else []


@pytest.mark.skipif(not CASES, reason=f"{DATC} is missing")
@pytest.mark.parametrize("case", CASES, ids=case_id)
def test_datc_3(case):
    wrong, units = run_case(case, CompiledGame())
    assert (wrong, units) == run_case(case, diplomacy.Game())
    assert bool(wrong) == (case_id(case) in DEPARTURES), wrong
