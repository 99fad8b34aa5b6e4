from .cli.api import evaluate as evaluate
from .cli.api import sweep as sweep
from .cli.api import train as train
from .envs.engine.batch import Engine as Engine
from .policies.agents import load_agent as load_agent

__all__: list[str]
__version__: str
