"""`TextEnv` as an environment of the `verifiers` library: a seat for each power, and a reward for each level."""

import asyncio
import itertools
from collections import Counter
from collections.abc import Iterator
from contextlib import AsyncExitStack
from typing import Any

import openai
import verifiers.v1 as vf
from pydantic import Field
from verifiers.v1.dialects.chat import message_to_wire

from ...conf.game import MAX_PRESS_ROUNDS, RewardConfig, Year
from ..errors import InputError
from ..maps import load_map
from ..rewards import LEVELS, level_weights
from .text import TextEnv

_SEAT = vf.AgentConfig(runtime=vf.SubprocessConfig())  # the library's default is a hosted sandbox


class DiplomacyConfig(vf.TasksetConfig):
    powers: list[str] = Field(default_factory=list)
    """The powers that models play. By default each game has one, and the games take the powers in turn."""
    opponents: str = "dumbbot"
    """The bot that plays the other powers."""
    max_year: Year = 1905
    """Games end after this year."""
    press_rounds: int = Field(0, ge=0, le=MAX_PRESS_ROUNDS)
    """Rounds of messages before each movement phase."""
    fog: bool = False
    """Whether a power sees only its own and adjacent provinces."""
    reward: RewardConfig = RewardConfig(shaping=0.3, game=0.4, validity=0.1, diplomacy=0.2)
    """The weights of the four levels, as in `reward=press`."""

    def game(self, powers: list[str]) -> TextEnv:
        settings = self.model_dump(include={"max_year", "press_rounds", "fog", "reward"})
        return TextEnv(powers, self.opponents, **settings)


class GameData(vf.TaskData):
    seed: int
    powers: list[str]


class GameTask(vf.Task[GameData, vf.State, vf.TaskConfig]):
    """One game, which its seed fixes."""


class DiplomacyTaskset(vf.Taskset[GameTask, DiplomacyConfig]):
    INFINITE = True

    def load(self) -> Iterator[GameTask]:
        self.config.game(self.config.powers or ["FRANCE"])  # refuses a wrong power or bot before any model is called
        for seed, power in enumerate(itertools.cycle(load_map("standard").powers)):
            yield GameTask(GameData(name=f"game-{seed}", seed=seed, powers=self.config.powers or [power]))


class OneTurnHarness(vf.Harness[vf.HarnessConfig]):
    """Asks the model from this process. A prompt holds the whole position, so each turn begins a new conversation.

    The library's own harnesses would download `uv`, start a program for each turn and resend every earlier one.
    """

    APPENDS_SYSTEM_PROMPT = SUPPORTS_RESUME = True
    EXECUTES_CODE = NEEDS_CONTAINER = False

    async def launch(
        self, ctx: Any, trace: Any, runtime: Any, endpoint: str, secret: str, mcp_urls: Any, data: Any
    ) -> vf.ProgramResult:
        system, turn = data.system_prompt, message_to_wire(data.prompt[-1])
        async with openai.AsyncOpenAI(base_url=endpoint, api_key=secret, timeout=None) as client:
            await client.chat.completions.create(
                model=ctx.model, messages=[{"role": "system", "content": system}, turn]
            )
        return vf.ProgramResult(exit_code=0, stdout="", stderr="")


class Seats(vf.EnvConfig):
    austria: vf.AgentConfig = _SEAT
    england: vf.AgentConfig = _SEAT
    france: vf.AgentConfig = _SEAT
    germany: vf.AgentConfig = _SEAT
    italy: vf.AgentConfig = _SEAT
    russia: vf.AgentConfig = _SEAT
    turkey: vf.AgentConfig = _SEAT


class DiplomacyEnv(vf.Env[Seats]):
    async def run(self, task: GameTask, agents: Any) -> None:
        """Play one game. It fails if a seat reaches one of its limits, since holds would not be that model's play."""
        config: DiplomacyConfig = self.taskset.config
        game = config.game(task.data.powers)
        prompts, totals = game.reset(task.data.seed), {power: Counter[str]() for power in game.powers}
        seats: dict[str, Any] = {}

        async def reply(power: str) -> str:
            segment = await seats[power].turn(prompts[power][1]["content"])
            if segment.terminated:
                raise InputError(f"The seat of {power} ended before the game did. Raise its limits, or lower max_year.")
            return str(segment.last_reply)

        async with AsyncExitStack() as stack:
            for power, (system, _) in prompts.items():
                text = " ".join(filter(None, (system["content"], task.data.system_prompt)))
                interaction = getattr(agents, power.lower()).interaction(task.with_data(system_prompt=text))
                seats[power] = await stack.enter_async_context(interaction)
            while prompts:
                replies = await asyncio.gather(*map(reply, prompts))
                prompts, rewards = game.step(dict(zip(prompts, replies, strict=True)))
                for power, levels in rewards.items():
                    totals[power].update(levels)
        for power, seat in seats.items():
            for level, weight in zip(LEVELS, level_weights(config.reward).tolist(), strict=True):
                seat.trace.record_reward(level, totals[power][level], weight)
