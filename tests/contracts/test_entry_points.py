"""Whatever one argument of a public call is changed to, the result is an answer or a clear error.

Each name gets a seeded sample of its trials. ``STATBLITZ_EFFORT=1000`` runs them all.
"""

import random
import re
import signal
import traceback
import warnings
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pytest

from statblitz import _statblitz
from tests.contracts.entry_points import entry_points, numbers_in
from tests.contracts.mutations import HUGE, LAYOUTS, MEANINGLESS, mutations
from tests.neural.conftest import one_thread_and_seeded_modules  # noqa: F401
from tests.trials import EFFORT

ENTRY_POINTS = entry_points()
TRIALS_FOR_EACH_NAME = int(40 * EFFORT)
CORE = Path(_statblitz.__file__).read_bytes()
#: Messages of NumPy and Python that name the cause.
CLEAR_ELSEWHERE = "inhomogeneous shape|convert string to float|a real number, not|PathLike|covariance is not"
#: Reports that are no faults, with the reasons. A report is "call#variant(parameter=change): what happened".
EXPECTED = {
    r"(KMeans|Clustering|Hash(er|ingV\w+)|Features|MeanEmbedding|\.(Denoising)?VAE|Autoencoder|manifold\.\w+)"
    r"\.\w*(fit|score).*\([Xy]=.*is accepted": "the argument is ignored, as in scikit-learn",
    r"Logit.predict\w*#.*sample_weight=.*is accepted": "weights change no probability",
    r"distributed.fit#2\(y=.*is accepted": "k-means ignores y",
    r"\.score#.*(in sklearn|is accepted)|forest.*in sklearn/metrics": "the metrics are scikit-learn's",
    r"(FeatureHasher|hsic_loss|distributed).*=lists": "a list is another kind of input",
    r"density\.(expectation|probability|variance)": "a quantity is checked when it meets the outcomes",
    r"(from_data|query_rows).*=masked": "a masked cell is unobserved",
    r"structured.*\(y=complex\): is accepted": "a label that equals no other is a wrong one",
    r"NaN in result(.*posterior_)?\.(rhat|ess_|mcse)": "documented for a chain that never moved",
    r"marginal_effect.*NaN": "documented for a point with no rows near it",
    r"(Causal|Instrumental)Forest.*NaN in result(\[1\]|.*oob_prediction_)": "neighbours of one arm",
    r"PolicyTree.*NaN in .*(effects|value|advantage)_": "documented for a leaf with few held-out rows",
    r"causal.*sample_weight=.*NaN in .*(scores|propensity|prediction|residuals|compliance)_": "weight 0",
    r"PartiallyLinearDML.*treatment=one.*NaN in result.ate_": "the error rests on one row",
    r"CausalTree.*groups=.*NaN in .*effects_": "one group gives no standard error",
    r"\(n_permutations=0.*pvalue_|\(n_draws=1.*rhat_|code_length.*NaN in result.stderr": "documented",
    r"MAPRegression.*NaN in .*covariance_": "documented for coefficients that the data do not identify",
    r"confidence_bands.*NaN": "documented where the data cannot tell a component from the others",
    r"\(Xy=": "the hint is ignored",
    r"shap_values.*NaN in result.data": "it repeats the rows, gaps included",
    r"forest.*NaN in .*oob_": "no tree left the row out, or nothing varies",
}


class OutOfTime(BaseException):
    pass


class Outcome(NamedTuple):
    numbers: dict
    warnings: list


@contextmanager
def processor_limit(seconds):
    """Interrupts as Ctrl-C does. Processor time does not depend on the machine's load."""

    def stop(*_):
        raise OutOfTime

    previous = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds, 0.5)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


def run(entry, changes=()):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return Outcome(dict(numbers_in(entry(changes))), caught)
        finally:
            plt.close("all")


plain_outcome = cache(run)


def is_clear(error):
    """Whether it was raised on purpose: by us, by our core, or by the checks of a library that we call."""
    place, message = traceback.extract_tb(error.__traceback__)[-1], str(error)
    if isinstance(error, MemoryError | FileNotFoundError) or re.search(CLEAR_ELSEWHERE, message):
        return True
    if place.line.startswith("raise"):
        return bool(re.search("/(statblitz|sklearn|narwhals|gymnasium)/", place.filename))
    in_core = any(message[k : k + 16].encode() in CORE for k in range(len(message) - 15))
    return type(error) in (ValueError, TypeError) and in_core and "incompatible function" not in message


def short(filename):
    return re.sub(".*/(statblitz|site-packages)/", "", filename)


def differences(found, plain, tolerance=1e-6):
    for path, expected in plain.numbers.items():
        actual, size = (
            found.numbers.get(path, np.empty(0)),
            np.abs(expected[np.isfinite(expected)]).max(initial=1),
        )
        if actual.shape != expected.shape or not np.allclose(
            actual, expected, 0, tolerance * size, equal_nan=True
        ):
            yield f"changes result{path}"


def new_nans(found, plain):
    for path, expected in plain.numbers.items():
        if np.isnan(found.numbers.get(path, 0)).any() and not np.isnan(expected).any():
            yield f"gives NaN in result{path}"


def fault_of(entry, label, changes):
    plain = plain_outcome(entry)
    try:
        with processor_limit(0.05 if label in HUGE else 60):
            found = run(entry, changes)
    except OutOfTime:
        return None if label in HUGE else "hangs"
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        if "/tests/" in frames[-1].filename and "argument" not in str(error):
            return None  # the changed value did not survive being wrapped
        if is_clear(error) and label not in LAYOUTS:
            return None
        ours = ([frame for frame in frames if "/statblitz/" in frame.filename] or frames)[-1]
        metric = " in sklearn" * any("sklearn/metrics" in frame.filename for frame in frames)
        return f"{type(error).__name__} at {short(ours.filename)}:{ours.lineno}{metric}: {error}"
    for warning in found.warnings:
        if issubclass(warning.category, RuntimeWarning) and "/tests/" not in warning.filename:
            return f"warns in {short(warning.filename)}:{warning.lineno}: {warning.message}"
    if label in LAYOUTS:
        return next(differences(found, plain, 1e-3 if label == "float32" else 1e-6), None)
    if label in MEANINGLESS or (label == "nan" and any(differences(found, plain))):
        return "is accepted"
    return None if len(found.warnings) > len(plain.warnings) else next(new_nans(found, plain), None)


def trials(entries):
    """Every variant of a call has its arrays changed, and the first also its other arguments."""
    for entry in (variant for first in entries for variant in first.variants() if variant.is_offered()):
        plain_outcome(entry)
        for name in entry.parameters:
            changes = dict(mutations(entry.arguments, name))
            if entry.variant == 0 or "fortran" in changes:
                yield from ((entry, name, label, change) for label, change in changes.items())


def faults(name):
    everything = list(trials(ENTRY_POINTS[name]))
    random.Random(name).shuffle(everything)
    for entry, parameter, label, change in everything[:TRIALS_FOR_EACH_NAME]:
        if fault := fault_of(entry, label, change()):
            report = f"{entry.path}#{entry.variant}({parameter}={label}): {fault}"
            if not any(re.search(pattern, report) for pattern in EXPECTED):
                yield report


@pytest.mark.parametrize("name", ENTRY_POINTS)
@pytest.mark.filterwarnings("ignore")
def test_a_changed_argument_gives_an_answer_or_a_clear_error(name, tmp_path, monkeypatch):
    """It also fails for a call that lacks valid arguments in plain_arguments.py, so none goes untried."""
    monkeypatch.chdir(tmp_path)
    assert not list(faults(name))
