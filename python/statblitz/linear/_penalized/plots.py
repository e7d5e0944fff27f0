"""Plots of regularisation paths."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.folds import mean_and_stderr
from statblitz._base.parameters import check_type
from statblitz._base.plotting import get_axes, legend_beside
from statblitz._base.typing import FloatArray
from statblitz._input import check_matrix, check_vector

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMED_CURVES = 10


def _alpha_axes(ax: "Axes | None", ylabel: str) -> "Axes":
    ax = get_axes(ax)
    ax.set(xscale="log", xlabel="alpha (log scale)", ylabel=ylabel)
    ax.xaxis.set_inverted(True)
    return ax


def plot_path(
    alphas: ArrayLike,
    coefs: ArrayLike,
    *,
    feature_names: Sequence[str] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot each coefficient against alpha, and name the first ten to enter.

    Parameters
    ----------
    alphas : array of shape (n_alphas,)
    coefs : array of shape (n_features, n_alphas)
        As :func:`lasso_path` and :func:`enet_path` return them.
    feature_names : sequence of str, optional
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from statblitz.linear import lasso_path, plot_path
    >>> data = load_diabetes()
    >>> alphas, coefs, _ = lasso_path(data.data, data.target)
    >>> ax = plot_path(alphas, coefs, feature_names=data.feature_names)
    """
    curves = check_matrix(coefs, "coefs")
    penalties = check_vector(alphas, "alphas", curves.shape[1])
    check_type("feature_names", feature_names, Iterable | None, "a list of names")
    names = [f"x{j}" for j in range(len(curves))] if feature_names is None else list(feature_names)
    if len(names) != len(curves):
        raise ValueError(f"feature_names must name all {len(curves)} features, got {len(names)}.")
    active = np.flatnonzero(curves.any(axis=1))
    active = active[np.argsort((curves[active] != 0).argmax(axis=1), kind="stable")]
    named, others = active[:_NAMED_CURVES], active[_NAMED_CURVES:]

    ax = _alpha_axes(ax, "coefficient")
    ax.plot(penalties, curves[others].T, color="0.8", linewidth=0.6)
    if lines := ax.plot(penalties, curves[named].T):
        legend_beside(ax, lines, [names[j] for j in named])
    return ax


def plot_cv_curve(
    alphas: FloatArray, errors: FloatArray, choices: dict[str, float], measure: str, ax: "Axes | None"
) -> "Axes":
    """Of several grids, it shows the one with the least error. The folds are the last axis of ``errors``."""
    with np.errstate(invalid="ignore"):
        means, stderrs = (values.reshape(-1, errors.shape[-2]) for values in mean_and_stderr(errors))
    row = means.min(axis=1).argmin()
    alphas, mean, stderr = (
        np.broadcast_to(alphas, errors.shape[:-1]).reshape(means.shape)[row],
        means[row],
        stderrs[row],
    )
    ax = _alpha_axes(ax, f"held-out {measure}")
    ax.plot(alphas, mean)
    ax.fill_between(alphas, mean - stderr, mean + stderr, alpha=0.25, label="one standard error")
    for (rule, alpha), style in zip(choices.items(), ("--", ":"), strict=False):
        ax.axvline(alpha, color="black", linestyle=style, label=f"{rule}: {alpha:.3g}")
    ax.legend()
    return ax
