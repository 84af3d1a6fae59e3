# The `cython` module is this re-export, shipped without type information.
from Cython.Shadow import *  # noqa: F403
