"""Python runs this first in each process that a test starts.

With the default threshold, collecting garbage takes a fifth of the time that an actor needs to import PyTorch and Ray.
"""

import gc

gc.set_threshold(100_000)
