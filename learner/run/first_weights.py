"""What a new run starts from: another agent's weights, a warm start, or both."""

from ...conf.defaults import INHERITED
from ...conf.load import Settings
from ...conf.origin import Origin
from ...conf.plugins import plugins_in, require_allowed
from ...conf.schema import Config
from ...envs.bots import BOTS
from ...envs.errors import InputError
from ...policies.agents import load_weights
from ...policies.base import Weights
from ...store.run import RunFolder

# Weights can go on with other values of these, if the run asks for that.
_CHANGEABLE = ("prompt", "system_prompts", "talks", "sees_ally")


def with_inherited_architecture(config: Config) -> Config:
    """Take the architecture of `run.init_from`, wherever the run's own settings leave it unsaid."""
    agent = config.run.init_from
    if agent is None or agent in BOTS:
        return config
    if config.run.dir and (manifest := RunFolder(config.run.dir).manifest()):  # the agent may have changed or gone
        theirs = manifest["config"]["policy"]
    else:
        policy, weights = load_weights(agent)
        theirs = policy.model_dump(include=None if weights else {"name", "model"})
    if theirs["name"] != config.policy.name:
        return config
    taken = {key: theirs[key] for key in INHERITED if key in theirs and key not in config.policy.model_fields_set}
    require_allowed(plugins_in(taken), agent)
    tree = config.model_dump(mode="json")
    return Settings(tree | {"policy": tree["policy"] | taken}, Origin()).config()


def inherited_weights(config: Config) -> Weights | None:
    agent = config.run.init_from
    if agent is None:
        return None
    if agent in BOTS:
        raise InputError(
            f"run.init_from={agent} is a bot, which has no weights. Give a run, a checkpoint or pretrained."
        )
    policy, weights = load_weights(agent)
    theirs, ours = policy.model_dump(), config.policy.model_dump()
    keys = ["name", *(key for key in INHERITED if key not in _CHANGEABLE)] if weights else ["name", "model"]
    if needed := [key for key in keys if theirs.get(key) != ours.get(key)]:
        remedy = (
            f"policy={policy.name}" if "name" in needed else " ".join(f"policy.{key}={theirs[key]}" for key in needed)
        )
        raise InputError(f"run.init_from={agent} has another architecture. Add {remedy}")
    return weights
