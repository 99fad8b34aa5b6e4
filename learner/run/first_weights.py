"""What a new run starts from: another agent's weights, a warm start, or both."""

from ...conf.plugins import plugins_in, require_allowed
from ...conf.schema import Config
from ...envs.bots import BOTS
from ...envs.errors import InputError
from ...policies.agents import load_weights
from ...policies.base import Weights
from ...store.run import RunFolder

_NET_KEYS = ("architecture", "width", "board_layers", "seat_layers", "order_width", "encoder")
_ARCHITECTURE = ("name", *_NET_KEYS, "model", "lora_rank", "lora_alpha")
# Weights can go on with other values of the last four, if the run asks for that.
_INHERITED = (*_ARCHITECTURE, "prompt", "system_prompts", "talks", "sees_ally")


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
    defaults = type(config.policy)().model_dump()
    taken = {
        key: theirs.get(key, defaults[key])
        for key in _INHERITED
        if key in defaults and key not in config.policy.model_fields_set
    }
    require_allowed(plugins_in(taken), agent)
    return config.model_copy(update={"policy": config.policy.model_copy(update=taken)})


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
    keys = _ARCHITECTURE if weights else ("name", "model")
    if needed := [key for key in keys if theirs.get(key) != ours.get(key)]:
        remedy = (
            f"policy={policy.name}" if "name" in needed else " ".join(f"policy.{key}={theirs[key]}" for key in needed)
        )
        raise InputError(f"run.init_from={agent} has another architecture. Add {remedy}")
    return weights
