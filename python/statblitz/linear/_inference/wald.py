"""Wald's tests that all coefficients of a set are 0."""

from collections.abc import Callable

import numpy as np

from statblitz._base.typing import FloatArray, IntArray
from statblitz.linear._inference.covariance import Covariance

#: From sets of contrasts, to the degrees of freedom of their covariances' Wishart laws.
JointDf = Callable[[list[FloatArray]], FloatArray]


def _squared_distance(values: FloatArray, root: FloatArray) -> float:
    """NaN if their covariance is singular, as it is with no more clusters than terms."""
    if not len(values):
        return np.nan
    sizes = np.linalg.norm(root, axis=1)
    vectors, roots, _ = np.linalg.svd(root / sizes[:, None], full_matrices=False)
    if len(roots) < len(values) or roots[-1] < 1e-7:
        return np.nan
    return float(np.square(values / sizes @ vectors / roots).sum())


def _of_terms(places: IntArray, coefs: FloatArray, covariance: Covariance) -> FloatArray:
    """The squares of t tests."""
    units = np.eye(len(coefs))[places]
    stderr = covariance.stderr(units)
    is_known = stderr > 0
    statistics = np.square(coefs[places] / np.where(is_known, stderr, np.nan))
    return np.array([statistics, is_known, covariance.df_of(units)])


def _of_sets(
    sets: list[IntArray], coefs: FloatArray, covariance: Covariance, joint_df: JointDf | None
) -> FloatArray:
    contrasts = [covariance.measurable(places) for places in sets]
    sizes = np.array([len(rows) for rows in contrasts])
    every, ends = np.vstack(contrasts), np.cumsum(sizes)[:-1]
    df = np.array([own.min(initial=np.inf) for own in np.split(covariance.df_of(every), ends)])
    parts = np.split(every @ coefs, ends), np.split(every @ covariance.root, ends)
    statistics = np.array(list(map(_squared_distance, *parts)))
    if joint_df and (joint := sizes > 1).any():
        # Hotelling's law, since the sandwich of several terms is a noisy matrix.
        wishart = joint_df([rows for rows in contrasts if len(rows) > 1])
        df[joint] = wishart - sizes[joint] + 1
        statistics[joint] *= df[joint] / wishart
    return np.array([statistics / sizes.clip(1), sizes, df])


def wald_tests(
    sets: list[IntArray], coefs: FloatArray, covariance: Covariance, joint_df: JointDf | None
) -> FloatArray:
    """For each set of places in ``coefs``, the F statistic and its two degrees of freedom."""
    tests, is_single = np.empty((3, len(sets))), np.array([len(places) == 1 for places in sets], bool)
    if singles := [places for places in sets if len(places) == 1]:
        tests[:, is_single] = _of_terms(np.concatenate(singles), coefs, covariance)
    if others := [places for places in sets if len(places) != 1]:
        tests[:, ~is_single] = _of_sets(others, coefs, covariance, joint_df)
    tests[::2, np.isnan(tests[0]) | ~(tests[2] > 0)] = np.nan
    return tests.T.copy()
