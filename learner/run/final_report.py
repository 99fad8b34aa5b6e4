"""When a run ends, its agent plays the anchors and the puzzles, and its members their openings."""

from ...actors.league import evaluation_temperature
from ...cluster.workers import WorkerGroup
from ...conf.league import RESPONSE
from ...conf.schema import Config
from ...league.behaviour import BEHAVIOUR, trained_members
from ...league.state import Snapshot
from ...policies.agents import MEMBERS, load_weights
from ...store.run import RunFolder
from .progress import Progress


def final_report(config: Config, run: RunFolder, workers: WorkerGroup, progress: Progress) -> None:
    """The agent is read back from the folder, so that `detente eval RUN` plays the same one."""
    checkpoint = run.latest_checkpoint()
    assert checkpoint
    latest = Snapshot(member=checkpoint.state["lead"], update=checkpoint.update)
    agent = Snapshot.model_validate(run.champion() or latest)
    if config.population.response_after and latest.member != RESPONSE:
        progress.say(f"No best response was trained: stage two begins at update {config.population.response_after}.")
    elif latest.member == RESPONSE != agent.member:
        folder = checkpoint.path / MEMBERS / RESPONSE
        progress.say(f"The best response did not become champion. To play it, give {folder} as the agent.")
    if workers.nodes.dollars:
        progress.say(f"Estimated cost: ${workers.nodes.dollars:,.2f}")
    if not config.run.final_games:
        return
    _, weights = load_weights(str(run.path))
    assert weights
    workers.publisher.publish({agent.name: weights})
    temperature, results = evaluation_temperature(config), {}
    progress.say(f"{agent.name} against the bots, to {config.env.max_year}, at temperature {temperature:g}:")
    for bot in config.league.anchors:
        result = workers.league.call("play_bot", agent.name, bot)
        progress.say(f"  {bot}: {result}")
        results[bot] = result.summary()
    when = {"update": checkpoint.update, "temperature": temperature}
    run.write_json("evals/final.json", {"agent": agent.name, **when, "results": results})
    members = [member.name for member in trained_members(config, checkpoint.update)]
    run.write_json(BEHAVIOUR, when | workers.league.call("portray", agent.name, members))
