"""A running R, which keeps a peer's data between the timed calls."""

import subprocess
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np


def r_session(package: str) -> Callable[..., Any]:
    """Returns ``evaluate(code, **matrices)``, which gives R those data frames and reads what it prints."""
    r = subprocess.Popen(
        ["R", "--no-echo", "--no-save"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )

    def evaluate(code: str, **matrices: Any) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            for name, matrix in matrices.items():
                np.savetxt(f"{folder}/{name}", matrix)
                code = f"{name} <- read.table('{folder}/{name}'); {code}"
            print(code, "; cat('\\n'); flush(stdout())", file=r.stdin, flush=True)
            if not (r.stdout and (line := r.stdout.readline())):
                raise FileNotFoundError(f"R could not run {package}")
            return np.array(line.split(), float)

    evaluate(f"library({package})")
    return evaluate
