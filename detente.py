"""Makes `import detente` load the folder that this file is in, so a copy that is not installed runs its own code.

`ray job submit --working-dir .` makes such a copy.
"""

import importlib.util
import sys
from pathlib import Path

_spec = importlib.util.spec_from_file_location("detente", Path(__file__).with_name("__init__.py"))
assert _spec
assert _spec.loader
sys.modules["detente"] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules["detente"])
