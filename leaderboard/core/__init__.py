"""The per-score path: index, log records, shards and view. It does no I/O and is handed the clock.

These modules are typed Python in Cython's pure-Python mode. The build compiles them all into
`_compiled`, which then stands in for each. `LEADERBOARD_UNCOMPILED=1` runs the sources instead.
Compiled, `//` and `%` round toward zero, so neither is used on a negative number.
"""

import importlib
import importlib.util
import os
import pkgutil
import sys

COMPILED = not os.environ.get("LEADERBOARD_UNCOMPILED") and bool(importlib.util.find_spec(f"{__name__}._compiled"))

if COMPILED:
    for _module in pkgutil.iter_modules(__path__):
        sys.modules[f"{__name__}.{_module.name}"] = importlib.import_module(f"{__name__}._compiled")
