"""When a run ends, its agent plays the anchors and the puzzles, and its members their openings."""

from dataclasses import asdict

from ...conf.evaluation import DEFAULT_OPPONENTS
from ...conf.league import RESPONSE
from ...conf.schema import Config
from ...league.behaviour import BEHAVIOUR, trained_members
from ...league.evaluation import Evaluator, evaluation_temperature
from ...league.ratings import rate_against
from ...league.results import MatchResult
from ...league.state import Snapshot
from ...policies.agents import MEMBERS, load_weights
from ...store.run import RunFolder
from .log import RunLog


def final_report(config: Config, run: RunFolder, evaluator: Evaluator, log: RunLog) -> None:
    """Print and store the closing results. The agent is read from the folder, so `detente eval RUN` plays the same."""
    checkpoint = run.latest_checkpoint()
    assert checkpoint
    latest = Snapshot(member=checkpoint.state["lead"], update=checkpoint.update)
    agent = Snapshot.model_validate(run.champion() or latest)
    if config.population.response_after and latest.member != RESPONSE:
        log.say(f"No best response was trained: stage two begins at update {config.population.response_after}.")
    elif latest.member == RESPONSE != agent.member:
        folder = checkpoint.path / MEMBERS / RESPONSE
        log.say(f"The best response did not become champion. To play it, give {folder} as the agent.")
    if log.dollars:
        log.say(f"Estimated cost: ${log.dollars:,.2f}")
    if not config.run.final_games:
        return
    _, weights = load_weights(str(run.path))
    assert weights
    evaluator.offer(agent.name, weights)
    temperature, results = evaluation_temperature(config), dict[str, MatchResult]()
    log.say(f"{agent.name} against the bots, to {config.env.max_year}, at temperature {temperature:g}:")
    for bot in config.league.anchors or DEFAULT_OPPONENTS:
        results[bot] = evaluator.play(agent.name, bot)
        log.say(f"  {bot}: {results[bot]}")
    rating = rate_against(results)
    log.say(f"Rating: {rating}")
    summaries = {name: result.summary() for name, result in results.items()}
    when = {"update": checkpoint.update, "temperature": temperature}
    run.write_json("evals/final.json", {"agent": agent.name, **when, "results": summaries, "rating": asdict(rating)})
    members = [member.name for member in trained_members(config, checkpoint.update)]
    run.write_json(BEHAVIOUR, when | evaluator.behaviour(agent.name, members))
