"""What negotiation is worth, with three rounds of press: `python -m experiments.diplomat PART...`.

- `tables`: three seats of the agent and four of it muted.
- `partner`: one seat against six `negotiator`, talking and muted. That bot never asks for an empty province, so in each
  phase one neighbour is made to ask for one, drawn at random. This part takes any agent that talks.
- `betrayal`: one diplomat that breaks its word whenever it gains, among six that remember and among six that forget.
- `time`: the CPU time of a movement phase, with the agent in all seven seats of one game.
"""

import time
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import typer
from scipy.stats import binomtest, bootstrap

from detente.envs.board import Array, count_by_power
from detente.envs.engine.batch import Engine
from detente.envs.orders import is_support, kind_of
from detente.envs.press.commitments import read_commitments
from detente.envs.press.deeds import position_of
from detente.envs.press.messages import Draft, Speech
from detente.envs.press.phase import Minutes, Phase, new_parleys
from detente.envs.press.sentences import Sentence
from detente.envs.scores import sum_of_squares
from detente.league.matches import evaluation_seeds
from detente.policies.agents import load_player


class Match:
    """`agent` plays the [games, powers] `seats`, and `others` the rest. `counts` are of the agent's press."""

    def __init__(self, agent: str, others: str, seats: Array, seed: int, year: int, *, asks: bool = False) -> None:
        engine, random = Engine(max_year=year, press_rounds=3), np.random.default_rng(seed)
        boards, parleys = engine.reset(evaluation_seeds(len(seats), seed)), new_parleys(len(seats))
        players = (load_player(agent), seats), (load_player(others), ~seats)
        self.counts, self.seconds = Counter[str](), list[float]()
        while (due := np.flatnonzero(~boards["done"])).size:
            phase, started = Phase(engine, boards.take(due), parleys[due]), time.process_time()
            for game in np.flatnonzero(phase.has_press) if asks else ():
                _ask_for_a_province(phase, game, seats[due[game]].argmax(), random)
            phase.play([(player, own[due]) for player, own in players])
            self.seconds += [time.process_time() - started] if phase.minutes else []
            boards[due], parleys[due] = phase.boards, phase.parleys
            for game, minutes in phase.minutes.items():
                self._count(minutes, {engine.map.powers[power] for power in np.flatnonzero(seats[due[game]])})
        centres = count_by_power(boards["centre"], seats.shape[1])
        scores = sum_of_squares(centres, boards["winner"])
        self.centres, self.score = centres.mean(axis=1, where=seats), scores.mean(axis=1, where=seats)

    def _count(self, minutes: Minutes, own: set[str]) -> None:
        review, counts = minutes.review, self.counts
        promises = [(statement, kept) for statement, kept in review.promises if statement.message.sender in own]
        given = {one.order for one, _ in promises if one.kind == "promise"}
        counts.update(promises=len(promises), promises_kept=sum(kept for _, kept in promises))
        for agreement, breaches in review.agreements.items():
            for power in own & {agreement.one, agreement.other}:
                counts.update(agreements=1, agreements_kept=int(all(deed.power != power for deed in breaches)))
        said = read_commitments(review.deeds.map, review.deeds.board, minutes.messages)
        for message, kind, order in said.statements:
            if kind == "request" and message.recipient in own and is_support(kind_of(order)):
                counts.update(supports=1, supports_agreed=int(order in given))
        for message, meant in zip(minutes.messages, said.understood, strict=True):
            for terms in (one.about for one in meant if one.kind == "propose" and message.recipient in own):
                if terms in review.deeds.map.index:
                    is_agreed = (*sorted([message.sender, message.recipient]), terms) in review.agreements
                    counts.update(provinces=1, provinces_agreed=int(is_agreed))

    def conduct(self) -> str:
        shares = []
        for name in ("supports_agreed", "provinces_agreed", "promises_kept", "agreements_kept"):
            if whole := self.counts[name.partition("_")[0]]:
                low, high = binomtest(part := self.counts[name], whole).proportion_ci(method="wilson")
                shares.append(f"{name} {part} of {whole}, {part / whole:.0%} ({low:.0%} to {high:.0%})")
        return "; ".join(shares)


def _ask_for_a_province(phase: Phase, game: int, power: int, random: np.random.Generator) -> None:
    position, powers = position_of(phase.engine.map, phase.boards[game]), phase.engine.map.powers
    others = (other for other in range(len(powers)) if other != power)
    if asks := [(other, place) for other in others for place in position.empty_between(power, other)]:
        other, place = asks[random.integers(len(asks))]
        phase.post(game, other, Speech((Draft(powers[power], str(Sentence("propose", place))),)), 0)


def interval(values: Array, of_mean: Callable[[float], float] = float) -> str:
    """A rising function of the games' mean, with its 95% bootstrap interval."""
    low, high = bootstrap((values,), np.mean, method="percentile", rng=0).confidence_interval
    return f"{of_mean(values.mean()):.3f} ({of_mean(low):.3f} to {of_mean(high):.3f})"


def _compare(names: Sequence[str], one: Match, other: Match) -> None:
    for name, match in zip(names, (one, other), strict=True):
        print(f"{name}: centres {interval(match.centres)}, score {interval(match.score)}. {match.conduct()}")
    print(f"Difference: centres {interval(one.centres - other.centres)}, score {interval(one.score - other.score)}")


def main(
    parts: list[str], agent: str = "diplomat:pretrained", games: int = 70, seed: int = 0, year: int = 1908
) -> None:
    one_seat = np.arange(games)[:, None] % 7 == np.arange(7)
    if "tables" in parts:
        three = np.random.default_rng(seed).permuted(np.tile(np.arange(7) < 3, (games, 1)), axis=1)
        match = Match(agent, f"muted:{agent}", three, seed, year)
        ratio = interval(match.score, lambda score: score / ((1 - 3 * score) / 4))  # a game's scores add up to 1
        print(f"Talkers: score {interval(match.score)}, which is {ratio} times the others'. {match.conduct()}")
    if "partner" in parts:
        names = agent, f"muted:{agent}"
        _compare(names, *(Match(name, "negotiator", one_seat, seed, year, asks=True) for name in names))
    if "betrayal" in parts:
        more = f"{agent}{'&' if '?' in agent else '?'}"
        matches = (Match(f"{more}honesty=0", others, one_seat, seed, year) for others in (agent, f"{more}forgets=true"))
        _compare(("Among those that remember", "Among those that forget"), *matches)
        print(f"An honest diplomat among its like has {1 / 7:.3f} by symmetry.")
    if "time" in parts:
        seconds = Match(agent, agent, one_seat[:1], seed, year).seconds[1:]  # the first phase loads the kernels
        print(f"A movement phase of seven seats: {np.mean(seconds):.2f} s on average, and {max(seconds):.2f} s at most")


if __name__ == "__main__":
    typer.run(main)
