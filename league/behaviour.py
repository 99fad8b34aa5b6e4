"""How a run's members play, beside how well: their openings, their cross-play in teams, and the agent's puzzles."""

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from ..conf.schema import Config
from ..envs.engine.batch import Engine
from ..envs.notation import orders_text
from ..envs.press.phase import Phase, new_parleys
from ..envs.turns import Player
from ..policies.agents import shared_player
from .evaluation import evaluation_engine
from .matches import evaluation_seeds, play_match
from .puzzles import set_puzzles
from .puzzles_book import PUZZLES
from .state import Snapshot, trainees

BEHAVIOUR = "evals/portrait.json"
_ATTEMPTS, _SERVED_ATTEMPTS = 100, 8
_OPENINGS_KEPT, _MOST_PAIRED = 3, 8


def trained_members(config: Config, update: int) -> list[Snapshot]:
    """Every member that has trained by this update, as a snapshot of that update."""
    members = dict.fromkeys([*trainees(config, 0), *trainees(config, update - 1)])
    return [Snapshot(member=member, update=update) for member in members]


def behaviour_stats(
    config: Config, agent: str, members: Sequence[str], player_for: Callable[[str], Player]
) -> dict[str, Any]:
    """The members' openings and the agent's puzzle results. `player_for` turns a snapshot's name into a player."""
    engine, attempts = evaluation_engine(config), _SERVED_ATTEMPTS if config.policy.is_served else _ATTEMPTS
    stats: dict[str, Any] = {
        "agent": agent,
        "attempts": attempts,
        "openings": {member: openings(engine, player_for(member), attempts) for member in members},
        "puzzles": set_puzzles(PUZZLES, player_for(agent), attempts, seed=0, fog=config.env.fog),
    }
    if engine.teams and len(members) > 1:
        players, rivals = [player_for(one) for one in members[:_MOST_PAIRED]], shared_player(config.league.rivals)
        stats["cross_play"] = cross_play(engine, players, rivals, attempts)
    return stats


def cross_play(engine: Engine, players: Sequence[Player], rivals: Player, games: int) -> list[list[float]]:
    """[players, players] the mean score of each pair as a team, in the same games."""
    scores = [[0.0] * len(players) for _ in players]
    for one, other in itertools.combinations_with_replacement(range(len(players)), 2):
        result = play_match(engine, players[one], rivals, games, seed=0, ally=players[other])
        scores[one][other] = scores[other][one] = float(result.scores.mean())
    return scores


def openings(engine: Engine, player: Player, games: int) -> dict[str, list[dict[str, Any]]]:
    """Each power's commonest first orders and their shares. In a game with press, nobody has spoken."""
    boards = engine.reset(evaluation_seeds(games, seed=0))
    game, turns = engine.turns(boards)
    orders = player.choose(Phase(engine, boards, new_parleys(games)).brief(game, turns, engine.press_rounds))
    seen = {power: Counter[tuple[str, ...]]() for power in engine.map.powers}
    for turn, power in enumerate(turns.power):
        seen[engine.map.powers[power]][
            tuple(orders_text(engine.map, boards["phase"][0], orders[turns.rows(turn)]))
        ] += 1
    return {
        power: [{"orders": list(own), "share": count / games} for own, count in counts.most_common(_OPENINGS_KEPT)]
        for power, counts in seen.items()
    }
