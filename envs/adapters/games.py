"""What all the adapters share: a batch of games in which the caller plays some seats, and agents play the rest."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from pydantic import Field, ValidationError

from ...conf.base import Section
from ...conf.game import MapName, RewardConfig, Year
from ..board import Array, count_by_power
from ..bots import BOTS
from ..engine.batch import Engine
from ..engine.rows import list_rows
from ..errors import InputError, unknown
from ..orders import ILLEGAL, NO_ORDER
from ..positions import board_state
from ..reference import ReferenceEngine, make_engine
from ..rewards import potential
from ..submission import submit
from ..turns import Player, Turns
from .spaces import Layout, Observations, province_of

CALLER = -1  # in `Games.seating`, a seat that the caller plays; the others hold an opponent's number


class GameSettings(Section):
    map: MapName = "standard"
    """The map to play on."""
    max_year: Year = 1910
    """Games end after this year, counted as though every map began in 1901."""
    fog: bool = False
    """Whether a power sees only its own and adjacent provinces."""
    engine: Literal["compiled", "reference"] = "compiled"
    """`reference` plays on the `diplomacy` package."""
    reward: RewardConfig = RewardConfig()
    """The weights of the reward. The default is training's with `reward.game=1`."""
    team: tuple[str, str] | None = None
    """Two powers that each get the mean of their rewards. A bot that plays one of them does not attack the other."""

    def new_engine(self, press_rounds: int = 0) -> Engine:
        rules = {"max_year": self.max_year, "press_rounds": press_rounds}
        return make_engine(self.engine, self.map, fog=self.fog, **rules, teams=[self.team] if self.team else ())


class Settings(GameSettings):
    max_options: int = Field(256, ge=16, le=4096)
    """Orders offered for one unit. Beyond it convoys are left out, then supports."""
    features: bool = True
    """Whether observations hold features for a net, or the raw position."""
    flat: bool = False
    """Whether an observation is one vector in [-1, 1], with its mask in `info`."""


Kind = TypeVar("Kind", bound=GameSettings)


def checked_settings(kind: type[Kind], given: dict[str, Any]) -> Kind:
    if strangers := sorted(given.keys() - kind.model_fields.keys()):
        raise unknown("setting", strangers[0], kind.model_fields)
    try:
        return kind(**given)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        raise InputError(f"Bad value {problem['input']!r} for {key}. {problem['msg']}.") from error


def read_settings(given: dict[str, Any]) -> Settings:
    settings = checked_settings(Settings, given)
    if settings.flat and not settings.features:
        raise InputError("flat=True and features=False each replace the observation. Give only one.")
    return settings


class TextPlayer:
    """Shows an agent its view as a `diplomacy.Game` without history. As in the package, illegal orders are dropped."""

    def __init__(self, agent: Any, map_name: str) -> None:
        self._agent = agent
        self._referee = ReferenceEngine(map_name)

    def choose(self, turns: Turns) -> Array:
        orders = np.zeros(len(turns.province), np.int32)
        for turn in range(len(turns)):
            view, power = turns.views[turns.view_index[turn]], turns.map.powers[turns.power[turn]]
            self._referee.load(board_state(turns.map, view))
            texts = self._agent.orders(self._referee.game, power)
            if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
                raise InputError(f"An agent's orders(game, power) must return a list of strings, not {texts!r}.")
            by_province, _ = submit(turns.map, view, {power: texts})
            orders[turns.rows(turn)] = by_province[turns.province[turns.rows(turn)]]
        return orders


def as_player(opponent: Any, map_name: str) -> Player:
    if isinstance(opponent, str):
        if opponent not in BOTS:
            raise InputError(f"{unknown('bot', opponent, BOTS)} For any other agent, pass detente.load_agent(NAME).")
        return BOTS[opponent]
    if hasattr(opponent, "choose"):
        player: Player = opponent
        return player
    if hasattr(opponent, "orders"):
        return TextPlayer(opponent, map_name)
    raise InputError(f"An opponent is a bot's name, or has orders(game, power) or choose(turns). {opponent!r} is not.")


class Report(NamedTuple):
    """What some seats see and have earned. Every array has a leading [seats]."""

    observations: Observations | Array
    rewards: Array
    finished: Array
    infos: dict[str, Array]


class Games:
    """A batch of games. The caller `give`s its actions, `play`s a phase, and asks for a `report`."""

    def __init__(self, count: int, opponents: Sequence[Any], settings: Settings) -> None:
        self.engine = settings.new_engine()
        self.map = self.engine.map
        self.layout = Layout(self.map, settings.max_options, settings.features, settings.flat)
        self.boards = self.engine.reset([0] * count)
        shape = (count, len(self.map.powers))
        self.seating = np.full(shape, CALLER)  # [games, powers] who plays each seat
        self._named, self._opponents = list(opponents), [as_player(opponent, settings.map) for opponent in opponents]
        self._reward = settings.reward
        self._paid = np.zeros(shape)  # the potential that each seat has been rewarded up to
        self._illegal = np.zeros(shape, np.int64)
        self._offered = np.zeros((*shape, *self.layout.shape), np.int32)
        self._orders = self.engine.blank_orders(count)
        self._giver = np.zeros(self._orders.shape, np.int64)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle a bot by its name. If it were pickled whole, it would be compiled anew in each process."""
        return {name: value for name, value in vars(self).items() if name != "_opponents"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _opponents=[as_player(opponent, state["map"].name) for opponent in state["_named"]])

    def restart(self, games: Array, seating: Array, rng: np.random.Generator) -> None:
        self.boards[games] = self.engine.reset(rng.integers(2**63, size=len(games)))
        self.seating[games], self._illegal[games] = seating, 0
        self._paid[games] = potential(self._reward, self.map, self.boards[games])

    def give(self, game: Array, power: Array, actions: Array) -> None:
        """Note these seats' [seats, slots] actions for the next phase that is played. A masked option is no order."""
        offered = self._offered[game, power]
        orders = np.take_along_axis(offered, actions[:, :, None], axis=2)[:, :, 0]
        self._illegal[game, power] += ((orders == NO_ORDER) & (offered[:, :, 0] != NO_ORDER)).sum(axis=1)
        seat, slot = np.nonzero(orders)
        where = game[seat], province_of(self.map, orders[seat, slot])
        self._orders[where], self._giver[where] = orders[seat, slot], power[seat]

    def masks(self, game: Array, power: Array) -> Array:
        """Return the [seats, slots, options] action masks that were last reported."""
        masks: Array = self._offered[game, power] != NO_ORDER
        masks[:, :, 0] = True
        return masks

    def check(self, actions: Any, *leading: int) -> Array:
        """Return `actions` as an integer array, or raise if they lie outside the action space."""
        slots, options = self.layout.shape
        array = np.asarray(actions)
        if array.shape != (*leading, slots) or array.dtype.kind not in "iu":
            raise InputError(f"Actions are integers of shape {(*leading, slots)}, not {array.dtype} of {array.shape}.")
        if array.min() < 0 or array.max() >= options:
            raise InputError(f"Each entry of an action lies between 0 and {options - 1}.")
        return array.astype(np.int64)

    def play(self, games: Array) -> None:
        """Play one phase of these games, and then every phase in which the caller has no order to give."""
        while len(games):
            boards, orders = self.boards[games], self._orders[games]
            given = orders != NO_ORDER
            self._orders[games] = NO_ORDER
            for number, opponent in enumerate(self._opponents):
                if (seats := self.seating[games] == number).any():
                    self.engine.ask(opponent, boards, orders, seats)
            index, province = np.nonzero(given & (self.engine.step(boards, orders) & ILLEGAL != 0))
            np.add.at(self._illegal, (games[index], self._giver[games[index], province]), 1)
            self.boards[games] = boards
            waiting = (self.seating == CALLER) & ~self.finished()
            games = games[waiting[games].any(axis=1) & ~self.acting()[games].any(axis=1)]

    def finished(self) -> Array:
        """[games, powers]: the game is over, or the power has neither a centre nor a unit."""
        fields = ("centre", "owner", "dislodged_owner")
        holdings = sum(count_by_power(self.boards[field], len(self.map.powers)) for field in fields)
        finished: Array = self.boards["done"][:, None] | (holdings == 0)
        return finished

    def acting(self) -> Array:
        """[games, powers]: the caller's seats that have an order to give."""
        acting: Array = self.seating == CALLER
        game, power = map(np.ascontiguousarray, np.nonzero(acting))
        acting[game, power] = np.diff(list_rows(self.map.tables, self.boards, game, power)[1]) > 0
        return acting

    def report(self, game: Array, power: Array) -> Report:
        """Observe these seats, sorted by `game`. Rewards and counts cover the time since each seat's last report."""
        turns = self.engine.turns_of_views(*self.engine.views(self.boards, game, power), power)
        observations, unlisted = self.layout.encode(turns)
        self._offered[game, power] = observations["orders"]
        now = potential(self._reward, self.map, self.boards)[game, power]
        rewards = now - self._paid[game, power]
        infos = {
            "centres": count_by_power(self.boards["centre"], len(self.map.powers))[game, power],
            "illegal_orders": self._illegal[game, power],
            "unlisted_orders": unlisted,
        }
        self._paid[game, power], self._illegal[game, power] = now, 0
        finished = self.finished()[game, power]
        if self.layout.flat:
            infos["action_mask"] = observations["action_mask"]
            return Report(self.layout.flatten(turns, observations), rewards, finished, infos)
        return Report(observations, rewards, finished, infos)
