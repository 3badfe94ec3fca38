"""`python -m bench NAME [options]` runs the module or package of that name in this folder.

With no name it runs `targets`. Each has a `main()`, which reads its own options from `sys.argv`
and may return an exit status. Names that begin with an underscore are shared parts.
"""

import pkgutil
import sys
from importlib import import_module

import bench

_NAMES = sorted(m.name for m in pkgutil.iter_modules(bench.__path__) if not m.name.startswith("_"))

name, *options = sys.argv[1:] or ["targets"]
if name.startswith("--size"):
    name, options = "targets", [name, *options]
if name not in _NAMES:
    print(f"usage: python -m bench [NAME [options]]\nThe benchmarks are {', '.join(_NAMES)}.")
    sys.exit(0 if name in ("-h", "--help") else 2)
sys.argv = [f"python -m bench {name}", *options]
sys.exit(import_module(f"bench.{name}").main())
