"""What `reward=press` pays to play, and to farmers that try to earn it without playing.

Run it with `python -m experiments.farming [GAMES]`.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from detente.conf.game import RewardConfig
from detente.conf.load import load_config
from detente.envs.board import Array, is_movement
from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.notation import order_text
from detente.envs.orders import HOLD, is_support, kind_of
from detente.envs.press.commitments import province_of_order, read_commitments
from detente.envs.press.credit import reach
from detente.envs.press.messages import GLOBAL, Draft, Speech
from detente.envs.press.phase import Phase, new_parleys
from detente.envs.press.sentences import ALLIANCE, PEACE, Kind, Sentence
from detente.envs.rewards import DIPLOMACY, level_weights, potential_with_press
from detente.envs.rng import game_seeds
from detente.envs.turns import Player, Turns
from detente.league.results import Mean


@dataclass(frozen=True)
class Farmer:
    """Proposes peace to everyone and accepts every proposal, but never moves a unit."""

    signs_everything: bool = False  # it also proposes alliances, and that every province on its borders stay empty
    promises: bool = False  # it promises in public, and truthfully, that its units will hold
    serves: bool = False  # it gives every support that it is asked for

    def speak(self, turns: Turns) -> list[Speech]:
        return [
            Speech(
                tuple(Draft(name, str(Sentence(kind, about)), "TRUTH") for name, kind, about in self._talk(turns, n))
            )
            for n in range(len(turns))
        ]

    def _talk(self, turns: Turns, turn: int) -> Iterator[tuple[str, Kind, str]]:
        game_map, view, briefing = turns.map, turns.views[turns.view_index[turn]], turns.briefings[turn]
        for sender, recipient, terms in read_commitments(game_map, view, briefing.messages).offers:
            if recipient == game_map.powers[turns.power[turn]]:
                yield sender, "accept", terms
        if briefing.round == 0:
            yield from ((other, "propose", PEACE) for other in briefing.living)
        for other in briefing.living if self.signs_everything and briefing.round == 0 else ():
            border = reach(game_map, view, turns.power[turn]) & reach(game_map, view, game_map.power_index(other))
            yield from ((other, "propose", game_map.locations[place]) for place in np.flatnonzero(border))
            yield other, "propose", ALLIANCE
        if self.promises and briefing.round == briefing.rounds - 1:
            yield from ((GLOBAL, "promise", order_text(game_map, order)) for order in self._orders(turns, turn))

    def choose(self, turns: Turns) -> Array:
        orders = BOTS["dumbbot_plus"].choose(turns)  # for retreats and winters
        for turn in np.flatnonzero(is_movement(turns.views["phase"][turns.view_index])):
            orders[turns.rows(turn)] = self._orders(turns, turn)
        return orders

    def _orders(self, turns: Turns, turn: int) -> list[int]:
        view, briefing = turns.views[turns.view_index[turn]], turns.briefings[turn]
        said = read_commitments(turns.map, view, briefing.messages).statements if self.serves else []
        asked = {province_of_order(turns.map, order): order for _, kind, order in said if is_support(kind_of(order))}
        holds = (next(int(one) for one in turns.options_of(row) if kind_of(one) == HOLD) for row in turns.rows(turn))
        return [asked.get(province_of_order(turns.map, hold), hold) for hold in holds]


FARMERS = {
    "peace with all": Farmer(),
    "signs everything": Farmer(signs_everything=True),
    "idle promises": Farmer(promises=True),
    "gives every support": Farmer(serves=True),
}


def earnings(reward: RewardConfig, player: Player, games: int, max_year: int) -> Array:
    """Return the [games, levels] weighted reward of one seat against six `negotiator`, with seats rotated."""
    engine = Engine(max_year=max_year, press_rounds=3)
    boards, parleys, powers = engine.reset(game_seeds(games, 0)), new_parleys(games), len(engine.map.powers)
    seats = np.arange(games)[:, None] % powers == np.arange(powers)
    before = potential_with_press(reward, engine, boards, parleys)
    while not boards["done"].all():
        Phase(engine, boards, parleys).play([(player, seats), (BOTS["negotiator"], ~seats)])
    earned: Array = (potential_with_press(reward, engine, boards, parleys) - before)[seats] * level_weights(reward)
    return earned


def main(games: int = 70) -> None:
    reward = load_config(["reward=press"]).reward
    print("| Player | To 1902 | Of which diplomacy | To 1905 | Of which diplomacy |\n|---|---|---|---|---|")
    for name, player in ({name: BOTS[name] for name in ("negotiator", "greedy", "dumbbot_plus")} | FARMERS).items():
        earned = [earnings(reward, player, games, year) for year in (1902, 1905)]
        columns = [column for own in earned for column in (own.sum(axis=1), own[:, DIPLOMACY])]
        errors = (Mean.of(one, np.arange(games) % 7).variance ** 0.5 for one in columns)  # the seats rotate
        cells = (f"{one.mean():.3f} \u00b1 {1.96 * error:.3f}" for one, error in zip(columns, errors, strict=True))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
