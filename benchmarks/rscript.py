"""Peers written in R, timed inside R so that its start-up and the transfer do not count."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

NOT_INSTALLED = 3

_SCRIPT = """
if (!suppressMessages(require("{package}", quietly = TRUE))) quit(status = {not_installed})
{inputs}
{setup}
.best <- Inf
for (.round in 1:{repeats}) {{
  invisible(gc())
  .start <- Sys.time()
  result <- {{ {call} }}
  .best <- min(.best, as.numeric(Sys.time() - .start, units = "secs"))
  if (.best > {slow}) break
}}
.answer <- {{ {answer} }}
.shape <- if (is.null(dim(.answer))) length(.answer) else dim(.answer)
writeBin(as.double(c(.best, length(.shape), .shape, .answer)), "answer.bin")
"""


@dataclass(frozen=True)
class R:
    """Time the R expression `call`, whose value is `result`, and bring back the array `answer`.

    `inputs` become R vectors and matrices, with NA for NaN. `setup` runs once and is not timed.
    """

    package: str
    call: str
    inputs: Mapping[str, Any] = field(default_factory=dict)
    answer: str = "result"
    setup: str = ""

    def run(self, repeats: int, slow: float) -> tuple[float, np.ndarray]:
        with TemporaryDirectory() as name:
            folder = Path(name)
            inputs = "\n".join(_send(folder, *item) for item in self.inputs.items())
            parts = {"inputs": inputs, "repeats": repeats, "slow": slow}
            script = _SCRIPT.format_map(vars(self) | parts | {"not_installed": NOT_INSTALLED})
            (folder / "peer.R").write_text(script)
            for rscript in _installations():
                done = subprocess.run(
                    [rscript, "peer.R"], cwd=folder, capture_output=True, text=True
                )
                if done.returncode == 0:
                    output = np.fromfile(folder / "answer.bin")
                    shape, answer = np.split(output[2:], [int(output[1])])
                    return output[0], answer.reshape(shape.astype(int), order="F")
                if done.returncode != NOT_INSTALLED:
                    raise RuntimeError(done.stderr.strip())
        raise ImportError(f"no Rscript on PATH or in COVARY_RSCRIPTS has {self.package}")


def _send(folder: Path, name: str, value: Any) -> str:
    array = np.asarray(value, dtype=float)
    array.T.tofile(folder / f"{name}.bin")
    shape = f"; dim({name}) <- c{array.shape}" if array.ndim > 1 else ""
    return (
        f'{name} <- readBin("{name}.bin", "double", {array.size}); '
        f"{name}[is.nan({name})] <- NA{shape}"
    )


def _installations() -> list[str]:
    """Some peers cannot share an R, so COVARY_RSCRIPTS may list several, separated as in PATH."""
    names = ["Rscript", *os.environ.get("COVARY_RSCRIPTS", "").split(os.pathsep)]
    return [path for name in names if name and (path := shutil.which(name))]
