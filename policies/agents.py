"""Finding an agent by name, and playing it in a `diplomacy.Game`."""

import functools
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache
from pydantic import TypeAdapter

from ..conf.api import MUTED, is_api_model, parse_api_model, unmuted
from ..conf.diplomat import DIPLOMAT, parse_diplomat
from ..conf.league import PRETRAINED_NAMES
from ..conf.plugins import PREFIX, plugins_in, require_allowed
from ..conf.policies import LmConfig
from ..conf.search import HABITS, POPULATION, SEARCH, SearchSettings, parse_search
from ..envs.bots import BOTS
from ..envs.engine.batch import Engine
from ..envs.errors import InputError, unknown
from ..envs.history import History, recall
from ..envs.notation import orders_text
from ..envs.positions import state_board
from ..envs.press.messages import Speech, deliver
from ..envs.press.phase import Muted, Speaker
from ..envs.turns import Player, Turns
from ..store.checkpoint import INDEX, Checkpoint
from ..store.folder import S3Path
from ..store.locations import folder_at
from ..store.run import MANIFEST, RunFolder
from .api.player import ApiPlayer
from .base import Weights
from .conversation import Conversation, package_message, without_others_press
from .diplomat.player import Diplomat
from .kinds import PolicyConfig, board_net, from_files, make_sampler
from .net.policy import Net
from .net.shared import SharedNet
from .plugins import GamePlugin, TalkingPlugin, plugin_player
from .search.advice import Advice, advise
from .search.one_turn import SearchPlayer

DEFAULT_TEMPERATURE = 0.5
PRETRAINED = Path(__file__).parent / "pretrained"
MEMBERS = "members"  # the folder in a checkpoint that holds each member's weights
_MOST_FELLOWS = 8  # of a population's members, that a search takes as models of a rival
_MOST_CONVERSATIONS = 8192  # of one agent; the one that has waited longest loses its rounds and private notes


def load_weights(name: str) -> tuple[PolicyConfig, Weights | None]:
    """The architecture and weights of any agent but a bot. A plain Hugging Face model has no weights of ours."""
    if is_api_model(name):
        raise InputError(f"{name.partition('?')[0]} is an API model, whose weights we do not have.")
    if name.startswith("hf:") and name != "hf:":
        return LmConfig(model=name.removeprefix("hf:"), prompt="board", reasoning_tokens=0), None
    if name.startswith(PREFIX):
        raise InputError(f"{name} is your own code, which has no weights of ours.")
    if name.startswith((SEARCH, DIPLOMAT)):
        raise InputError(f"{name.partition('?')[0]} has no weights of its own. Name the net that it searches with.")
    if name.startswith(MUTED):
        raise InputError(f"{name.partition('?')[0]} has no weights of its own. Leave out {MUTED} here.")
    checkpoint, member = find_checkpoint(name)
    config: PolicyConfig = TypeAdapter(PolicyConfig).validate_python(checkpoint.state["policy"])
    require_allowed(plugins_in(config), name)
    return config, from_files(config, checkpoint.files(f"{MEMBERS}/{member or checkpoint.state['lead']}/"))


def find_checkpoint(name: str) -> tuple[Checkpoint, str | None]:
    """The checkpoint that an agent's name stands for, and its member unless that is the checkpoint's lead."""
    local = PRETRAINED.with_name(name) if name in PRETRAINED_NAMES else Path(name).expanduser()
    if not name.startswith("s3:/") and not (name and local.is_dir()):
        error = unknown("agent", name, [*BOTS, *PRETRAINED_NAMES])
        raise InputError(
            f"{error} Or give a run folder, a checkpoint folder, hf:MODEL, openai:MODEL, anthropic:MODEL, "
            "search:AGENT, diplomat:AGENT, muted:AGENT or py:MODULE:NAME."
        )
    folder = folder_at(name if name.startswith("s3:/") else local.resolve())
    path, names = folder.path, folder.names()
    if INDEX in names:
        return Checkpoint(path), None
    if names and path.parent.name == MEMBERS and INDEX in folder_at(path.parent.parent).names():
        return Checkpoint(path.parent.parent), path.name
    if MANIFEST not in names:
        raise InputError(f"{name} is neither a run nor a checkpoint: it has no {MANIFEST} and no {INDEX}.")
    run = RunFolder(path)
    if champion := run.champion():
        return Checkpoint(run.checkpoint_path(champion["update"])), champion["member"]
    if checkpoint := run.latest_checkpoint():
        return checkpoint, None
    raise InputError(f"The run {name} has no checkpoint yet. Train it for longer.")


def load_player(name: str, temperature: float = DEFAULT_TEMPERATURE) -> Player:
    """An agent as a player of batches of turns."""
    if not 0 <= temperature < math.inf:
        raise InputError(f"The temperature must be 0 or more, not {temperature}.")
    if name.startswith(MUTED):
        return Muted(load_player(unmuted(name), temperature))
    if is_api_model(name):
        return ApiPlayer(parse_api_model(name))
    if name.startswith(PREFIX):
        return plugin_player(name)
    if name.startswith(SEARCH):
        return _searcher(name)
    if name.startswith(DIPLOMAT):
        return _diplomat(name)
    return BOTS[name] if name in BOTS else make_sampler(*load_weights(name), temperature)


def has_weights(player: Player) -> bool:
    """Whether it is a net or a local language model, and so has a temperature and gives probabilities."""
    return hasattr(player, "sample") and not isinstance(player, ApiPlayer)


def _searcher(name: str) -> SearchPlayer:
    agent, settings = parse_search(name)
    return SearchPlayer(_valuing_net(agent), settings, _rival_nets(agent, settings))


def _valuing_net(agent: str) -> Net:
    net = _search_net(agent)
    checkpoint, _ = find_checkpoint(agent)
    if (algo := checkpoint.state.get("config", {}).get("algo", {}).get("name")) == "imitate":
        raise InputError(f"Search needs a net's values, and {agent} has learnt only to imitate orders.")
    manifest = RunFolder(checkpoint.path.parent.parent).manifest() if algo == "grpo" else None
    if manifest and not manifest["config"]["run"]["init_from"]:
        raise InputError(f"Search needs a net's values, and {agent} has learnt only by GRPO, which trains none.")
    return net


def _search_net(agent: str) -> Net:
    if agent in BOTS or (net := board_net(*load_weights(agent))) is None:
        raise InputError(f"Search needs a board net's orders and values, and {agent} is no board net.")
    return net


def _rival_nets(agent: str, settings: SearchSettings) -> list[Net]:
    """The other nets that a search with this agent's net takes as models of a rival."""
    names = [name for name in settings.rival_names if name not in (agent, POPULATION, *HABITS, *BOTS)]
    if POPULATION in settings.rival_names:
        checkpoint, member = find_checkpoint(agent)
        members = {file.partition("/")[0] for file in checkpoint.files(MEMBERS)} - {member or checkpoint.state["lead"]}
        names += [str(checkpoint.path / MEMBERS / one) for one in sorted(members)[:_MOST_FELLOWS]]
    return [_search_net(name) for name in names]


def _diplomat(name: str) -> Diplomat:
    agent, settings = parse_diplomat(name)
    if not isinstance(net := _valuing_net(agent), SharedNet):
        raise InputError(f"A diplomat needs the lookahead of a net with policy.architecture=shared. {agent} has none.")
    return Diplomat(net, settings)


def net_inside(name: str) -> str | None:
    """The board net that an agent is, or searches with."""
    check_agent(name := unmuted(name))
    if name.startswith((SEARCH, DIPLOMAT)):
        return name.partition(":")[2].partition("?")[0]
    return name if _is_stored(name) and board_net(*load_weights(name)) else None


def check_agent(name: str) -> None:
    """Raise what `load_player` would, without loading a language model."""
    name = unmuted(name)
    if _is_stored(name):
        load_weights(name)
    else:
        load_player(name)


def _is_stored(name: str) -> bool:
    """Whether the name can only be that of a checkpoint or a Hugging Face model."""
    return not (name in BOTS or is_api_model(name) or name.startswith((PREFIX, SEARCH, DIPLOMAT)))


shared_player = functools.cache(load_player)  # loads each agent once in a process


class Agent:
    """Plays in the `diplomacy` package's games, and in batches of our own."""

    def __init__(self, player: Player, seed: int) -> None:
        self._is_muted = isinstance(player, Muted)
        player = player.player if isinstance(player, Muted) else player
        self._player, self.choose, self.needs_history = player, player.choose, getattr(player, "needs_history", False)
        self._rng, self._lasting_seed = np.random.default_rng(seed), int(np.random.default_rng(seed).integers(2**63))
        self._conversations = LRUCache[tuple[str, str, str], Conversation](_MOST_CONVERSATIONS)

    def orders(self, game: Any, power: str) -> list[str]:
        """The power's orders for the game's current phase, in the light of its press. The game is left as it is."""
        if isinstance(self._player, GamePlugin):
            return self._player.orders(without_others_press(game, power.upper()), power.upper(), game.game_id)
        turns = self._turn(game, power)
        return orders_text(turns.map, turns.views["phase"][0], self.choose(turns)) if len(turns) else []

    def speak(self, game: Any, power: str = "", rounds: int = 3) -> list[Any]:
        """The power's next messages, each a `diplomacy.Message` to send or to give to `game.add_message`.

        Each call in a movement phase is a round of press, and `rounds` says how many to expect. Calls beyond that only
        answer. The game is left as it is. An agent that does not talk returns none.
        """
        speaker = self._player if isinstance(self._player, Speaker) and not self._is_muted else None
        if isinstance(game, Turns):  # it is seated as a player of batches
            return list(speaker.speak(game)) if speaker else [Speech()] * len(game)
        if rounds < 1:
            raise InputError(f"rounds must be 1 or more, not {rounds}.")
        if not (speaker and game.current_short_phase.endswith("M") and len(turns := self._turn(game, power, rounds))):
            return []
        power = power.upper()
        if isinstance(speaker, TalkingPlugin):
            speech = speaker.speech(without_others_press(game, power), power)
        else:
            (speech,) = speaker.speak(turns)
        self._conversation(game, power).note(game, speech)
        sent = deliver(speech.drafts, power, turns.briefings[0].living, 0)
        return [package_message(message, game.current_short_phase) for message in sent]

    def advise(self, game: Any, power: str) -> Advice:
        """The power's candidate turns with their probabilities and values, and each power's expected final score."""
        return advise(self._player, self._turn(game, power))

    def _turn(self, game: Any, power: str, rounds: int = 0) -> Turns:
        turns = turn_in(Engine(game.map_name), game.get_state(), power, int(self._rng.integers(2**63)))
        past = ((state, game.order_history.get(phase, {})) for phase, state in game.state_history.items())
        history = recall(turns.map, turns.views, past) if len(turns) else History()
        turns = replace(turns, histories=(history,) * len(turns)) if self.needs_history else turns
        has_press = rounds or game.messages or any(game.message_history.values())
        is_briefed = has_press and len(turns) and isinstance(self._player, Speaker)
        return self._conversation(game, power.upper()).brief(game, turns, rounds) if is_briefed else turns

    def _conversation(self, game: Any, power: str) -> Conversation:
        key = game.game_id, game.map_name, power
        return self._conversations.setdefault(key, Conversation(game.map_name, power, self._lasting_seed))


def turn_in(engine: Engine, state: Mapping[str, Any], power: str, seed: int) -> Turns:
    """A power's turn in one of the package's state dictionaries. It is empty if the power has nothing to order."""
    boards = state_board(engine.map, state)
    boards["seed"] = seed
    seats = np.arange(len(engine.map.powers)) == engine.map.power_index(power)
    return engine.turns(boards, seats[None])[1]


def load_agent(
    agent: str | Path | S3Path | RunFolder, seed: int = 0, *, temperature: float = DEFAULT_TEMPERATURE
) -> Agent:
    """`agent` is a bot's name, `pretrained`, a run folder, a checkpoint, a member's folder in one, `hf:MODEL`, or an
    API model. A folder may be on S3.

    The same seed and the same calls give the same orders. Temperature 0 gives the likeliest ones.
    """
    return Agent(load_player(str(agent), temperature), seed)
