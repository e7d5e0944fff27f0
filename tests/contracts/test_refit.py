"""A refit that is interrupted at any point leaves the earlier model whole."""

import inspect
import itertools
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import BaseEstimator

import statblitz
from tests.contracts.discovery import families
from tests.contracts.entry_points import EntryPoint

SOURCE = str(Path(inspect.getfile(statblitz)).parent)
ESTIMATORS = [
    f"{family.__name__.removeprefix('statblitz.')}.{name}"
    for family in families()
    for name in family.__all__
    if inspect.isclass(cls := getattr(family, name))
    and issubclass(cls, BaseEstimator)
    and hasattr(cls, "fit")
]


def is_our_work(frame):
    """Whether the frame is in our code, and not in the middle of taking or releasing something."""
    if not frame.f_code.co_filename.startswith(SOURCE):
        return False
    if frame.f_code.co_flags & inspect.CO_GENERATOR:  # Python drops an exception in one that it is closing
        return False
    while frame and frame.f_code.co_name not in ("__enter__", "__exit__"):
        frame = frame.f_back
    return frame is None


def run(fit, stop=None):
    """Counts the calls that our code makes or receives, and interrupts the one numbered ``stop``."""
    counter = itertools.count()

    def watch(frame, event, _):
        if event in ("call", "c_call") and is_our_work(frame) and next(counter) == stop:
            raise KeyboardInterrupt

    with warnings.catch_warnings(action="ignore"):
        sys.setprofile(watch)
        try:
            fit()
        finally:
            sys.setprofile(None)
    return next(counter)


def contents(model):
    return {name: pickle.dumps(value) for name, value in model.__getstate__().items()}


@pytest.mark.parametrize("path", ESTIMATORS)
def test_an_interrupted_refit_leaves_the_earlier_model_whole(path):
    model = EntryPoint(path).built()

    def refit():
        EntryPoint(f"{path}.fit")._call(model.fit)

    n_calls = run(refit)
    saved, before = contents(model), dict(vars(model))
    for stop in np.unique(np.linspace(0, n_calls - 1, 4).astype(int)):
        with pytest.raises(KeyboardInterrupt):
            run(refit, stop)
        assert vars(model).keys() == before.keys(), stop
        assert [name for name in before if vars(model)[name] is not before[name]] == [], stop
        assert [name for name, value in contents(model).items() if value != saved[name]] == [], stop
