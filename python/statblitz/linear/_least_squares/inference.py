"""The standard errors of least squares."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from statblitz._base.rare_events import event_shares, event_sums, root_with_events, with_events
from statblitz._base.sandwich import Errors, Regression, method_name
from statblitz._base.typing import BoolArray, FloatArray, IntArray
from statblitz._numerics.large_squares import row_products
from statblitz.linear._least_squares.f_test import classical_f_test, robust_f_test
from statblitz.linear._least_squares.problem import LeastSquares


class Surrogate(NamedTuple):
    """Says that a problem's rows only have the moments of others, which it cannot read."""

    n_rows: int
    #: What was subtracted from their columns.
    origin: FloatArray
    #: As in `Regression.errors`.
    elsewhere: Callable[[Regression, FloatArray, FloatArray], FloatArray]
    #: Their `event_sums`, once that has been called.
    event_sums: Callable[[], FloatArray]


@dataclass(frozen=True)
class Terms:
    """A problem's terms, any intercept first, as combinations of a `Regression`'s coefficients."""

    _rootless: Regression
    _root: Callable[[], FloatArray]
    intercept: FloatArray  # no row, or one
    identified: BoolArray

    @cached_property
    def regression(self) -> Regression:
        root, scales = self._root(), self._rootless.scales
        whole_root = np.zeros((len(scales) + 1, root.shape[1] + len(self.intercept)))
        whole_root[np.flatnonzero(scales), : root.shape[1]] = root / scales[scales > 0, None]
        whole_root[-1, root.shape[1] :] = self._rootless.weights.sum() ** -0.5
        return self._rootless._replace(root=whole_root)

    @property
    def residuals(self) -> FloatArray:
        return self._rootless.residuals

    @classmethod
    def of(cls, problem: LeastSquares, coefs: FloatArray, origin: FloatArray | float = 0.0) -> "Terms":
        scales, has_intercept = problem.expand(1 / problem.norms), int(problem.fit_intercept)
        X = problem.data.X.tocsr(copy=True) if sp.issparse(problem.data.X) else problem.data.X
        x_means = problem.x_means + origin
        slopes = np.pad(coefs * problem.expand(problem.norms), ((0, 0), (0, 1)))
        residuals = problem.residuals(coefs)
        rootless = Regression(X, x_means, scales, problem.weights, np.empty((0, 0)), residuals, slopes)
        # A combination of coefficients is identified if it lies in the row space.
        means = x_means[problem.varying] / problem.norms
        outside, shares = problem.null_parts(means)
        identified = np.append(
            outside <= 1e-8 * (1 + np.linalg.norm(means)), problem.expand(shares, 1.0) < 1e-9
        )
        intercept = np.append(-x_means * scales, 1)[None][:has_intercept]
        return cls(rootless, problem.covariance_root(), intercept, identified[1 - has_intercept :])

    def _arranged(self, values: FloatArray, scales: Any) -> FloatArray:
        """From values for the regression's coefficients and then the intercept."""
        p = len(self.regression.scales)
        ordered = np.concatenate([values[..., p + 1 :], values[..., :p] * scales], axis=-1)
        return np.where(self.identified, ordered, np.nan)

    def unit_errors(self) -> FloatArray:
        """Under noise of variance 1 in a row of weight 1."""
        root = self.regression.root
        return self._arranged(
            np.linalg.norm(np.vstack([root, self.intercept @ root]), axis=1), self.regression.scales
        )

    def event_sums(self, targets: FloatArray, counts: FloatArray | None) -> FloatArray:
        return event_sums(
            targets, self.residuals, (self._rootless.weights > 0) * (1.0 if counts is None else counts)
        )

    def sandwich(
        self, groups: IntArray | None, counts: FloatArray | None, n_jobs: int | None, elsewhere: Any = None
    ) -> tuple[FloatArray, FloatArray, FloatArray | None]:
        stderr, df, joint = self.regression.errors(self.intercept, groups, counts, n_jobs, elsewhere)
        return self._arranged(stderr, self.regression.scales), self._arranged(df, 1), joint


def _robust_errors(
    terms: Terms, noise: FloatArray, events: Callable[[], FloatArray], *arguments: Any
) -> tuple[FloatArray, FloatArray, FloatArray | None]:
    """The ``arguments`` are those of `Terms.sandwich`. The F test's sums gain two columns."""
    stderr, df, joint = terms.sandwich(*arguments)
    if (shares := event_shares(events())).any():
        stderr = with_events(stderr, np.outer(noise, terms.unit_errors()), df, shares[:, None])
    return stderr, df, None if joint is None else np.column_stack([joint, noise, shares])


def infer(
    problem: LeastSquares,
    coefs: FloatArray,
    classical: bool,
    groups: IntArray | None,
    counts: FloatArray | None,
    n_jobs: int | None,
    surrogate: Surrogate | None = None,
) -> dict[str, Any]:
    """The ``errors`` are the fields of `Errors` in a plain tuple, or a function that gives them."""
    n_stored, origin, *_ = surrogate or (problem.n_rows, 0.0)
    total = float(problem.weights.sum())
    n_rows = n_stored if counts is None else problem.unit * total
    df = max(0.0, float(n_rows - problem.rank - problem.fit_intercept))
    terms = (
        None
        if counts is None and not surrogate and problem.interpolates
        else Terms.of(problem, coefs, origin)
    )
    residuals = terms.residuals if terms else np.zeros((len(coefs), 0))
    squares, totals = (np.einsum("ti,ti->t", values, values) for values in (residuals, problem.targets))
    noise = np.sqrt(squares / (df or np.nan))
    method = "classical" if classical else method_name(None if groups is None else groups[problem.rows])
    errors: Any
    if terms is None:  # no residual tells of the noise
        unknown = np.full((len(coefs), coefs.shape[1] + problem.fit_intercept), np.nan)
        errors = unknown, df if classical else unknown[0]
    elif classical:
        errors = np.outer(noise, terms.unit_errors()), df
    else:
        counts = None if counts is None else counts.copy()
        events = (
            surrogate.event_sums
            if surrogate
            else partial(np.copy, terms.event_sums(problem.data.targets, counts))
        )
        errors = partial(
            _robust_errors, terms, noise, events, groups, counts, n_jobs, surrogate and surrogate.elsewhere
        )
        # The pass over a sparse X can cost many times its fit, so it waits until the errors are wanted.
        errors = errors if sp.issparse(problem.data.X) else errors()
    # The scale is that of a row of average weight, or of one copy.
    return {
        "errors": errors,
        "singular": problem.singular_values(),
        "method": method,
        "scales": noise * np.sqrt(n_rows / total),
        "df": df,
        # The share of the variation that is left, which keeps its digits where R-squared is nearly 1.
        "unexplained": np.minimum(squares / np.where(totals > 0, totals, np.nan), 1),
        "n_rows": float(n_rows),
    }


def fit_statistics(
    inference: dict[str, Any], target: int, rank: int, has_intercept: bool, pvalues: FloatArray
) -> tuple[list[str], dict[str, float]]:
    """The lines that end R's ``summary.lm``, and their figures. ``pvalues`` are those of the table."""
    scale, df = inference["scales"][target], inference["df"]
    lines = [f"Residual standard error {scale:.5g} on {df:.10g} degrees of freedom"]
    figures = {"sigma": scale, "df_residual": df}
    if "unexplained" not in inference:  # format 1 did not store it
        return lines, figures
    left, n_rows = inference["unexplained"][target], inference["n_rows"]
    adjusted = 1 - left * (n_rows - has_intercept) / (df or np.nan)
    figures |= {"n_rows": n_rows, "r_squared": 1 - left, "adjusted_r_squared": adjusted}
    lines.append(f"R-squared{'' if has_intercept else ' about zero'} {1 - left:.4g}, adjusted {adjusted:.4g}")
    joint = Errors(*inference["errors"]).joint
    if rank and df and (joint is not None or inference["method"] == "classical"):
        if joint is None or not left:
            test = classical_f_test(left, rank, df)
        else:
            test = robust_f_test(joint[target], has_intercept, pvalues[has_intercept:])
        figures |= {"f_statistic": test.statistic, "df_model": rank, "f_pvalue": test.pvalue}
        lines.append(str(test))
    return lines, figures


def slope_covariance(problem: LeastSquares, coefs: FloatArray, scale: float | None) -> FloatArray:
    """For noise of variance ``scale**2 / weight``; without a scale, HC3. NaN where there is none."""
    terms = Terms.of(problem, coefs)
    root: FloatArray = terms.regression.root[:-1] * terms.regression.scales[:, None]
    if scale is None:
        df = terms.sandwich(None, None, None)[1]
        known, classical, root = ~np.isnan(df), root, root @ terms.regression.middle_root()
        if share := event_shares(terms.event_sums(problem.data.targets, None))[0]:
            noise = np.linalg.norm(terms.residuals) / max(problem.n_rows - root.shape[1], 1) ** 0.5
            root = root_with_events(root, noise * classical, np.eye(len(root)), df[-len(root) :], share)
    else:
        known, root = terms.identified, root * (scale / np.sqrt(problem.unit))
    known = known[-len(root) :]
    return np.where(known & known[:, None], row_products(root), np.nan)
