from .bots import BOTS as BOTS
from .engine.batch import Engine as Engine
from .errors import InputError as InputError
from .saved.recorder import Recorder as Recorder
