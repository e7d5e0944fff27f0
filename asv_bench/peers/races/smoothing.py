"""Smoothing races. A spline's loss is its mean squared error, and a screen's its largest error in a score.

An additive model's is 1 - R² on new rows.
"""

from functools import partial

import numpy as np
from scipy.interpolate import make_smoothing_spline
from scipy.spatial.distance import pdist, squareform

from asv_bench.benchmarks.workloads import smoothing as workloads
from asv_bench.peers.race import Race


def our_spline(data):
    from statblitz.smoothing import SmoothingSpline

    return lambda: SmoothingSpline().fit(*data[:2]).predict(data[0])


def scipy_spline(data):
    """SciPy looks for lam between 0 and n, and finds it only if the knots are about 1 apart."""
    x = data[0] / np.diff(data[0]).mean()
    return lambda: make_smoothing_spline(x, data[1])(x)


def spline_error(data, fitted):
    return np.mean((fitted - data[2]) ** 2)


def our_screen(data):
    from statblitz.smoothing import FeatureScreening

    return lambda: FeatureScreening("dcor").fit(*data).scores_


def dcor_screen(data, rowwise):
    import dcor

    columns, y = np.ascontiguousarray(data[0].T), np.ascontiguousarray(data[1])
    if rowwise:
        targets, mode = np.tile(y, (len(columns), 1)), dcor.CompileMode.COMPILE_PARALLEL
        return lambda: dcor.rowwise(dcor.distance_correlation, columns, targets, compile_mode=mode)
    return lambda: np.array([dcor.distance_correlation(x, y, method="mergesort") for x in columns])


def score_error(data, scores):
    def unit(values):
        distances = squareform(pdist(values[:, None]))
        means = distances.mean(axis=0)
        centered = distances - means - means[:, None] + means.mean()
        return centered / np.linalg.norm(centered)

    target = unit(data[1])
    return max(
        abs(np.vdot(unit(x), target) ** 0.5 - score) for x, score in zip(data[0].T[:10], scores, strict=False)
    )


def our_bands(data):
    from statblitz.smoothing import SparseAdditiveRegressorCV

    def call():
        model = SparseAdditiveRegressorCV().fit(data.X, data.y)
        return model, model.confidence_bands(data.X, data.y, range(data.n_bands))

    return call


def pygam_bands(data, n_threads=None):
    """Its search is over 11 values of one penalty, by GCV. Its splines are of our size, half its default."""
    from pygam import LinearGAM
    from threadpoolctl import threadpool_limits

    def call():
        with threadpool_limits(n_threads, "blas"):
            model = LinearGAM(n_splines=10).gridsearch(data.X, data.y, progress=False)
        return model, [model.partial_dependence(term, width=0.95) for term in range(data.n_bands)]

    return call


def prediction_error(data, output):
    return np.mean((output[0].predict(data.X_test) - data.y_test) ** 2) / data.y_test.var()


BANDS = {"statblitz": our_bands, "pygam": pygam_bands, "pygam, one thread": partial(pygam_bands, n_threads=1)}
SPLINE = {"statblitz": our_spline, "scipy": scipy_spline}
SCREEN = {
    "statblitz": our_screen,
    "dcor": partial(dcor_screen, rowwise=False),
    "dcor, rowwise": partial(dcor_screen, rowwise=True),
}

RACES = [
    Race("spline-gcv", partial(workloads.curve, name="doppler"), SPLINE, spline_error, 1e-4, 200),
    Race("spline-tiny", partial(workloads.curve, n=100), SPLINE, spline_error, 1e-4, 1),
    Race("spline-mcycle", workloads.mcycle, SPLINE, spline_error, 0.1, 1),
    Race("additive-bands", partial(workloads.curves, n=2000, p=12), BANDS, prediction_error, 1e-3, 1),
    Race("additive-sparse", partial(workloads.curves, n=1000, p=50), BANDS, prediction_error, 1e-3, 1),
    Race("additive-diabetes", workloads.diabetes, BANDS, prediction_error, 0.02, 1),
    Race("additive-tiny", partial(workloads.curves, n=100, p=4), BANDS, prediction_error, 0.02, 1),
    Race("dcor-screening", workloads.additive, SCREEN, score_error, 1e-8, 15),
    Race("dcor-riboflavin", workloads.riboflavin, SCREEN, score_error, 1e-8, 1),
]
