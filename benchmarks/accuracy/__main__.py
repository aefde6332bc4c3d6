"""Print the accuracy figures of the manual: `python -m benchmarks.accuracy [MODULE...]`."""

import pkgutil
import sys
from importlib import import_module
from pathlib import Path

modules = pkgutil.iter_modules([str(Path(__file__).parent)])
for name in sys.argv[1:] or [module.name for module in modules if module.name != "__main__"]:
    import_module(f"benchmarks.accuracy.{name}").main()
