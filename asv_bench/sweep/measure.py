"""Times one fit in a forked process, whose peak memory is its own. It needs Linux."""

import multiprocessing
import re
import time
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from asv_bench.sweep.kinds import Data
from asv_bench.sweep.twins import Twin


class Fit(NamedTuple):
    seconds: float
    megabytes: float = 0.0
    quality: float = 0.0
    #: Why there is no fit. After a timeout, the seconds are the limit.
    failure: str = ""


def _megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _timed(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _run(model: Any, twin: Twin, train: Data, test: Data, threads: int, pipe: Connection) -> None:
    warnings.simplefilter("ignore")
    y = twin.target(train)
    try:
        with threadpool_limits(threads):
            Path("/proc/self/clear_refs").write_text("5")  # resets the peak
            before = _megabytes("VmRSS")
            times = [_timed(lambda: model.fit(train.X, y))]
            peak = _megabytes("VmHWM") - before
            pipe.send(None)
            # A first call also pays for imports and for the pages that the fork shares.
            while len(times) < 5 and sum(times) < 0.5:
                times.append(_timed(lambda: model.fit(train.X, y)))
            pipe.send(Fit(min(times), peak, float(twin.quality(model, train, test))))
    except Exception as error:
        pipe.send(Fit(0, failure=f"{type(error).__name__}: {error}"[:200]))


def measure(model: Any, twin: Twin, train: Data, test: Data, threads: int, limit: float) -> Fit:
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    process = context.Process(target=_run, args=(model, twin, train, test, threads, writer))
    process.start()
    writer.close()
    try:
        return reader.recv() or reader.recv() if reader.poll(limit) else Fit(limit, failure="timeout")
    except EOFError:
        return Fit(0, failure="crashed")
    finally:
        process.kill()
        process.join()
