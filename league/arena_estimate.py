"""What an arena's remaining work will take in requests, tokens and money. Nothing is sent, and no key is needed.

A model that has finished games is expected to go on as it has. For any other, a bot plays some of its games while its
real prompts are measured. Its replies are taken to be like those that it has given, or else as its settings suggest.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ..conf.api import MUTED, ApiModel, unmuted
from ..envs.board import Array
from ..envs.bots import BOTS
from ..envs.press.messages import Speech
from ..envs.press.phase import Muted, Speaker
from ..envs.text.reasoning import Reply
from ..envs.turns import Player, Turns
from ..policies.agents import check_agent
from ..policies.api.client import ApiClient, Question
from ..policies.api.player import TRIES, ApiPlayer
from ..policies.api.store import digest
from .arena import GRADING, Arena

_FIGURES = ("requests", "input_tokens", "output_tokens", "cached_tokens")
_PER_QUESTION = ("requests", "output_tokens")  # the others grow with the length of the prompt
_STAND_IN = "negotiator"
_REHEARSED_GAMES = 7  # for each model
_LEAST_QUESTIONS = 10  # that a model must have answered, before its replies take the place of the assumptions
# Fitted to SmolLM2's tokenizer. Capitals take more, since the provinces' names are no words.
_TOKENS_PER_CHARACTER, _MORE_PER_CAPITAL = 0.26, 0.43
_ANSWER_TOKENS, _ORDER_TOKENS = 300, 8  # for a turn, and for the one order that an exported model gives
_REASONING_TOKENS = {None: 0, "none": 0, "minimal": 0, "low": 1000, "medium": 3000}
_MOST_REASONING_TOKENS = 8000  # for any other effort


class _Rates(NamedTuple):
    """What a question takes, with the times that it is asked again. The input is a multiple of its prompt's `_size`."""

    requests: float
    input_tokens: float
    output_tokens: float
    cached_tokens: float = 0

    @classmethod
    def of(cls, model: ApiModel, seen: Mapping[str, int]) -> "_Rates":
        if (questions := seen["questions"]) >= _LEAST_QUESTIONS:
            each = {name: seen[name] / (questions if name in _PER_QUESTION else seen["size"]) for name in _FIGURES}
            return cls(**each)
        if model.export:
            return cls(1, 1, _ORDER_TOKENS)
        if model.on_cut_off == "play" and model.max_tokens:  # the setting for a model that rambles up to its limit
            return cls(TRIES, TRIES, TRIES * model.max_tokens)
        reasoning = model.thinking_budget or _REASONING_TOKENS.get(model.reasoning_effort, _MOST_REASONING_TOKENS)
        reply = _ANSWER_TOKENS + reasoning
        # A limit must leave room for the longest reply, so a usual one takes half of it at most.
        return cls(1, 1, min(reply, model.max_tokens / 2) if model.max_tokens else reply)


def _size(prompt: str) -> int:
    """About how many tokens a prompt has."""
    return round(_TOKENS_PER_CHARACTER * len(prompt) + _MORE_PER_CAPITAL * sum(map(str.isupper, prompt)))


class _Counting(ApiClient):
    """Takes a client's place, and counts the questions that it is asked for the first time."""

    def __init__(self) -> None:
        self.asked = Counter[str]()

    def ask(self, instructions: str, questions: Sequence[Question]) -> list[Reply]:
        for one in questions:
            if not one.about.get("attempt"):
                self.asked.update(questions=1, size=_size(instructions + one.text))
        return [Reply("")] * len(questions)

    def count(self, **counts: int) -> None:
        pass


class _Understudy:
    """Has a model's prompts counted, and lets a bot play for it, unless the model is likely to hold and be silent."""

    def __init__(self, model: ApiModel, rates: _Rates) -> None:
        self._client, self._rates, self.needs_history = _Counting(), rates, bool(model.history)
        self._model = ApiPlayer(model, self._client)
        self._bot = BOTS[_STAND_IN] if rates.requests < TRIES - 0.5 else None

    def choose(self, turns: Turns) -> Array:
        holds = self._model.choose(turns)
        return self._bot.choose(turns) if self._bot else holds

    def speak(self, turns: Turns) -> Sequence[Speech]:
        silence = self._model.speak(turns)
        return self._bot.speak(turns) if isinstance(self._bot, Speaker) else silence

    def forecast(self) -> dict[str, float]:
        """What the model would have taken for the turns so far."""
        asked, rates = self._client.asked, self._rates._asdict()
        return {key: rates[key] * asked["questions" if key in _PER_QUESTION else "size"] for key in _FIGURES}


def estimate(arena: Arena) -> dict[str, Any]:
    """The report of `detente arena --estimate`."""
    entries, (seen, kept) = arena.file.players, _usage(arena)
    models = {name: model for name, entry in entries.items() if (model := entry.api)}
    for name in entries.keys() - models.keys():
        check_agent(entries[name].agent)
    rates = {name: _Rates.of(model, seen[name]) for name, model in models.items()}
    results, rehearse = dict[str, Any](), functools.cache(functools.partial(_rehearse, arena, rates))
    for name, model in models.items():
        total = _games(arena, name, rehearse)
        if name in arena.ungraded:
            (understudy := _Understudy(model, rates[name])).choose(arena.positions)
            total = {key: total[key] + more for key, more in understudy.forecast().items()}
        figures = {key: max(round(total[key] - kept[name][key]), 0) for key in _FIGURES}
        basis = "its replies" if seen[name]["questions"] >= _LEAST_QUESTIONS else "assumptions"
        price, tokens = entries[name].price, figures["input_tokens"] + figures["output_tokens"]
        results[name] = {**figures, "tokens": tokens, "cost": price and price.of(figures), "basis": basis}
    columns = {key: [one[key] for one in results.values()] for key in ("requests", "tokens", "cost")}
    totals = {key: None if None in column else sum(column) for key, column in columns.items()}
    return {
        "games": len(arena.due),
        **totals,
        "spent": arena.spent(),
        "max_cost": arena.file.max_cost,
        "results": results,
    }


def _usage(arena: Arena) -> tuple[dict[str, Counter[str]], dict[str, Counter[str]]]:
    """Each model's counts over all its replies, and over those that the remaining work will take from the store."""
    seen, kept = (defaultdict[str, Counter[str]](Counter) for _ in range(2))
    agents, ungraded = {name: digest(member.agent) for name, member in arena.state.members.items()}, arena.ungraded
    for row in arena.rows():
        if "charge" not in row and not row["is_discarded"] and agents.get(name := row["player"]) == row["agent"]:
            seen[name].update(row["usage"])
            if not row.get("attempt"):
                seen[name].update(questions=1, size=_size(row["system"] + row["prompt"]))
            is_due = row["game"] in arena.due or (row["game"] == GRADING and name in ungraded)
            if is_due and row["rules"] == arena.rules_digest:
                kept[name].update(row["usage"])
    return seen, kept


def _games(arena: Arena, name: str, rehearse: Callable[[str], Mapping[str, Mapping[str, float]]]) -> dict[str, float]:
    """What a model's games that are due will take, from their start."""
    due = {game: table.count(name) for game, (_, table) in arena.due.items() if name in table}
    known: list[tuple[int, Mapping[str, float]]] = [
        (one.players.count(name), one.counts[name]) for one in arena.results.values() if name in one.players
    ] or [(due[game], rehearse(game)[name]) for game in list(due)[:_REHEARSED_GAMES]]
    scale = sum(due.values()) / (sum(seats for seats, _ in known) or 1)
    return {key: scale * sum(counts.get(key, 0) for _, counts in known) for key in _FIGURES}


def _rehearse(arena: Arena, rates: Mapping[str, _Rates], game: str) -> dict[str, dict[str, float]]:
    """Play a game with bots alone, and return what each model would have taken."""
    entries, players = arena.file.players, dict[str, Player]()
    understudies = {name: _Understudy(model, rates[name]) for name, entry in entries.items() if (model := entry.api)}
    for name, entry in entries.items():
        player = understudies.get(name) or BOTS.get(unmuted(entry.agent), BOTS[_STAND_IN])
        players[name] = Muted(player) if entry.agent.startswith(MUTED) else player
    arena.play_table(players, game)
    return {name: understudy.forecast() for name, understudy in understudies.items()}
