"""`detente grade`: agents' regret on a fixed set of positions."""

import itertools
import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Annotated, Any

import typer

from .matches import AGENT_HELP, AsJson, MapName, Seed, Temperature, describe_temperatures, print_usage


def _print_turn(agent: str, turn: Mapping[str, Any]) -> None:
    print(agent, "loses {regret:.3f} as {power} in {phase}, position {position}".format_map(turn))
    for power, units in turn["board"]["units"].items():
        if (centres := turn["board"]["centers"][power]) or units:
            print(f"  {power + ':':9}{', '.join(units) or 'no units'}; owns {' '.join(centres) or 'nothing'}")
    print(f"  Ordered: {', '.join(turn['orders']) or 'nothing'}\n  Better:  {', '.join(turn['better']) or 'nothing'}\n")


def grade(
    agents: Annotated[list[str], typer.Argument(help=AGENT_HELP)],
    positions: Annotated[int, typer.Option(min=1, help="Turns that each agent orders.")] = 200,
    seed: Seed = 0,
    map_name: MapName = "standard",
    grader: Annotated[str, typer.Option(help="The net, or search:NET, that grades.")] = "pretrained",
    worst: Annotated[int, typer.Option(min=0, help="How many of each agent's worst turns to show.")] = 3,
    temperature: Temperature = None,
    as_json: AsJson = False,
) -> None:
    """Show agents the same positions, and give the expected score that their orders lose beside a search's."""
    from ..envs.positions import board_state
    from ..league.evaluate import Lineup
    from ..league.grading import Grader, grading_positions, mean_regret, regret_difference

    lineup, turns = Lineup(agents, temperature), grading_positions(positions, seed, map_name)
    exam, grades, results = Grader(turns, grader), {}, {}
    with lineup.keeping_replies("grade", positions, seed, map_name):
        for name, player in lineup.players.items():
            own = grades[name] = exam.grade(player.choose(turns))
            listed = [
                {
                    "position": turn + 1,
                    **asdict(one),
                    "board": board_state(turns.map, turns.views[turns.view_index[turn]]),
                }
                for turn, one in sorted(enumerate(own), key=lambda entry: -entry[1].regret)[:worst]
                if one.regret
            ]
            results[name] = {**mean_regret(own), "worst": listed, "api": lineup.take_usage()}
    ranked = sorted(results, key=lambda name: results[name]["regret"])
    differences = [
        {"agent": agent, "minus": other, **regret_difference(grades[agent], grades[other])}
        for agent, other in itertools.combinations(results, 2)
    ]
    report = {"positions": positions, "seed": seed, "map": map_name, "grader": grader, **lineup.temperatures()}
    if as_json:
        print(json.dumps({**report, "results": results, "differences": differences}))
        return
    for name in ranked:
        for one in results[name]["worst"]:
            _print_turn(name, one)
    used = describe_temperatures(report)
    print(f"Regret in {positions} positions: {map_name} map, seed {seed}, {used}, by {grader}; 95% intervals")
    for name in ranked:
        print("{regret:.4f} ({interval[0]:.4f} to {interval[1]:.4f})".format_map(results[name]), name)
        print_usage(results[name]["api"])
    for better, worse in itertools.pairwise(ranked):
        gap = regret_difference(grades[worse], grades[better])
        print(f"{worse} minus {better}:", "{regret:+.4f} ({interval[0]:+.4f} to {interval[1]:+.4f})".format_map(gap))
