"""Plays generated scenarios on the `diplomacy` package and writes down its answers. Our engine has no part in it."""

import functools
import json
import zlib
from collections import Counter
from random import Random
from types import SimpleNamespace
from typing import Any, ClassVar

import diplomacy
import numpy as np

from detente.envs.board import BOARD, NOBODY, WINTER, Array, Record, is_movement, is_retreats
from detente.envs.notation import RESULT_FLAGS, parse_order
from detente.envs.positions import board_state, order_givers
from detente.envs.reference import ReferenceEngine

from .scenarios import Campaign, Legal, Plan, blunder, crowded_position, retreats_or_adjustments

ORDER_SETS = 4  # tried from a set-up position, because listing legal orders is the package's slowest step
TEXT_SHARE = 0.25  # of phases, whose orders go in as text; the others go in as codes
OPENING_SHARE = 0.006  # of scenarios, which are played on from the opening for up to 15 years

reached: Counter[str] = Counter()


class QuickGame(diplomacy.Game):
    """The package's rules untouched. It skips hashing, and remembers what depends only on a text or a set of fleets."""

    _expansions: ClassVar[dict[tuple[str, ...], list[str]]] = {}
    _convoys: ClassVar[dict[tuple[str, ...], Any]] = {}

    def update_hash(self, *_: Any, **__: Any) -> None:
        pass

    def build_caches(self) -> None:
        self.clear_cache()  # each is built on first use

    def process(self) -> Any:
        """Adjudicate as the package does, without the copies that it makes for a history."""
        orders = self.get_orders()
        state = {"retreats": {name: list(power.retreats) for name, power in self.powers.items()}}
        self._process()
        return SimpleNamespace(orders=orders, state=state, results=self.result_history.first_value())

    def _expand_order(self, word: list[str]) -> list[str]:
        key = (self.map_name, *word)
        if key not in self._expansions:
            self._expansions[key] = super()._expand_order(word)
        return list(self._expansions[key])

    def _build_list_possible_convoys(self) -> None:
        if self.convoy_paths_possible is not None:  # type: ignore[has-type]
            return
        key = (self.map_name, *sorted(unit for power in self.powers.values() for unit in power.units if unit[0] == "F"))
        if key not in self._convoys:
            super()._build_list_possible_convoys()
            self._convoys.clear()
            self._convoys[key] = self.convoy_paths_possible, self.convoy_paths_dest  # type: ignore[has-type]
        self.convoy_paths_possible, self.convoy_paths_dest = self._convoys[key]

    def _resolve_moves(self) -> None:
        self.saw_paradox = False
        super()._resolve_moves()
        reached["paradoxes"] += self.saw_paradox
        for army, routes in self.convoy_paths.items():
            if routes and not self.result[army]:
                reached["convoys"] += 1
                reached["convoys by 3 or more fleets"] += len(routes[0]) >= 5
        moves = {(unit[2:5], order[2:5]) for unit, order in self.command.items() if order[0] == "-"}
        reached["head-to-heads and swaps"] += sum((end, start) in moves for start, end in moves) // 2

    def _detect_paradox(self, *arguments: Any, **named: Any) -> bool:
        found: bool = super()._detect_paradox(*arguments, **named)
        self.saw_paradox |= found
        return found

    def _get_distance_to_home(self, unit_type: str, start: str, homes: list[str]) -> int:
        reached["units ranked in civil disorder"] += 1
        return int(super()._get_distance_to_home(unit_type, start, homes))


@functools.cache
def checksum(text: str) -> int:
    return zlib.crc32(text.encode())


class Referee(ReferenceEngine):
    game_class = QuickGame

    def answers(self, seed: str, phases: int) -> dict[str, Array]:
        """Arrays with a row for each phase. `legal` sums the checksums of a province's orders and of their power."""
        rng, rows = Random(seed), list[tuple[Any, ...]]()
        reached.clear()
        while len(rows) < phases:
            opening = rng.random() < OPENING_SHARE
            boards = self.map.opening.copy() if opening else crowded_position(self.map, rng)
            for _ in range(rng.randint(5, 50) if opening else rng.randint(1, 4)):
                if not boards["done"][0]:
                    boards = self._try_position(boards[0], rng, rows, tries=1 if opening else ORDER_SETS)
        before, legal, orders, texts, results, after = zip(*rows, strict=True)
        reached.update({word: int(np.count_nonzero(np.array(results) & flag)) for word, flag in RESULT_FLAGS.items()})
        return {
            "before": np.frombuffer(b"".join(before), BOARD),
            "legal": np.array(legal),
            "orders": np.array(orders),
            "results": np.array(results),
            "after": np.frombuffer(b"".join(after), BOARD),
            "notes": np.frombuffer(json.dumps({"texts": texts, "reached": reached}).encode(), np.uint8),
        }

    def _try_position(self, board: Record, rng: Random, rows: list[tuple[Any, ...]], tries: int) -> Array:
        state = board_state(self.map, board)
        self.load(state)
        possible, digest, legal = self.game.get_all_possible_orders(), np.zeros(self.map.provinces, np.int64), {}
        for power, places in self.game.get_orderable_locations().items():
            for place in places:
                legal[place] = sorted(possible[place])
                digest[self.map.index[place]] = checksum(power) + sum(map(checksum, legal[place]))
        reached["positions"] += 1
        campaign = Campaign(legal, rng) if is_movement(board["phase"]) else None
        outcomes = []
        for _ in range(tries if campaign else min(tries, 1 + len(legal))):
            plan = campaign.draw() if campaign else retreats_or_adjustments(legal, rng)
            as_text = rng.random() < TEXT_SHARE
            texts, orders = self._hand_in(board, state, legal, plan, rng, as_text)
            self.load(state)
            after, results = self.play_loaded(board, texts, orders)
            rows.append((board.tobytes(), digest, orders, texts if as_text else None, results, after.tobytes()))
            outcomes.append(after)
        return max(outcomes, key=lambda after: np.count_nonzero(after["retreats"]))

    def _hand_in(
        self, board: Record, state: dict[str, Any], legal: Legal, plan: Plan, rng: Random, as_text: bool
    ) -> tuple[dict[str, list[str]], Array]:
        """Each power's texts, with mistakes. As codes there is one to a province; as text, anything goes."""
        phase, givers = board["phase"], order_givers(board).tolist()
        units = [unit for own in state["units"].values() for unit in own if unit[0] != "*"]
        actors = [unit for own in state["retreats"].values() for unit in own] if is_retreats(phase) else units
        verbs = "--VVSSSsCCRDH" if is_movement(phase) else "RRR-DH" if is_retreats(phase) else "DDB"
        given = list(plan.items())
        for _ in range(rng.choice([0, 0, 1, 2, 4]) if actors else 0):
            if phase == WINTER and rng.random() < 0.6:
                site = rng.choice(rng.choice([list(legal), *state["centers"].values()]) or self.map.locations)[:3]
                given.append((site, blunder(self.map, rng, f"A {site}", units, "B")))
            else:
                unit = rng.choice(actors)
                given.append((unit[2:5], blunder(self.map, rng, unit, units, verbs)))
        given = rng.sample(given, len(given)) if as_text else sorted(dict(given).items())
        texts: dict[str, list[str]] = {}
        orders = np.zeros(self.map.provinces, np.int32)
        for place, text in given:
            province = self.map.index[place]
            power = givers[province]
            if as_text:
                power = rng.randrange(len(self.map.powers)) if power == NOBODY or rng.random() < 0.02 else power
                text = rng.choice([text.lower(), text.replace(" - ", "-")]) if rng.random() < 0.02 else text
            else:
                orders[province] = parse_order(self.map, board, text)
            if power != NOBODY:
                texts.setdefault(self.map.powers[power], []).append(text)
        return texts, orders
