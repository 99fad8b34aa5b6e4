"""The rollout actor. Games in progress come and go with each call, so it has no state to lose."""

from collections.abc import Mapping
from typing import NamedTuple

from actors.process import tune_process
from actors.samplers import Samplers, WeightsSource
from conf.schema import Config
from rollout.fragments import Fragment, Plan, compile_kernels, play_fragment
from rollout.table import GameResult, Table


class Played(NamedTuple):
    """By member."""

    tables: dict[str, Table]
    results: dict[str, list[GameResult]]


class RolloutActor:
    def __init__(self, config: Config, source: WeightsSource) -> None:
        tune_process(threads=1)
        self._config = config
        self._samplers = Samplers(source, config.policy.temperature)

    def warm_up(self) -> None:
        compile_kernels(self._config)

    def play(self, plan: Plan, tables: Mapping[str, Table]) -> tuple[Fragment, Played]:
        """Called with two returns, so that samples go to replay without passing through the driver."""
        self._samplers.keep_only(plan.snapshots.values())
        fragment, tables, results = play_fragment(self._config, plan, tables, self._samplers)
        return fragment, Played(tables, results)
