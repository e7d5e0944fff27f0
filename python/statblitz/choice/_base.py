"""What the choice models share: their input, standard errors and predictions."""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from statblitz._base.coefficients import CoefficientTable, t_tests
from statblitz._base.estimator import Estimator
from statblitz._base.parameters import check_bool, check_choice
from statblitz._base.results import Summary, TabularDict
from statblitz._base.typing import FloatArray, IntArray, MatrixLike
from statblitz._base.warnings import warn
from statblitz._input import (
    TermInput,
    as_table,
    check_features,
    check_matrix,
    column_position,
    fitted_schema,
    require_same_order,
    split_roles,
    term_starts,
)
from statblitz.choice._clusters import InformationRoot, jackknife_scores, summed
from statblitz.choice._data import Choices, PerRow, number_labels
from statblitz.choice._logit import LogitFit, derivatives, fit_logit, logit
from statblitz.choice._null import fit_statistics, null_log_likelihood
from statblitz.choice._willingness import WillingnessToPay, willingness_to_pay

_ROLES = ("situation", "person", "alternative", "available", "sample_weight")


class Observed(NamedTuple):
    choices: Choices
    values: FloatArray  # rows x terms, in the user's units
    given: dict[str, Any]


class ChoiceModel(TermInput, Estimator):
    """Utility is linear in the terms: the columns of X, and then any constants."""

    _resolves_column_names, _needs_no_columns = False, True
    _alternatives: list[Any]
    unused_columns_: list[str]
    constants: bool
    reference: Any
    covariance_type: str
    frequency_weights: bool
    coef_: FloatArray
    _reuses_labels: bool
    log_likelihood_: float
    _selects_terms = _models_people = _has_ratio_test = False

    def _fit(self, choices: Choices, design: FloatArray, clusters: IntArray | None) -> None:
        """``design`` holds differences from the chosen alternative over ``_scales``."""
        raise NotImplementedError

    def _predict(self, choices: Choices, design: FloatArray, observed: bool) -> FloatArray:
        """Each row's probability; or, if the choices are ``observed``, their weighted log-likelihoods."""
        raise NotImplementedError

    def _mean_tastes(self) -> tuple[FloatArray, FloatArray]:
        """The mean taste for each term, and its derivatives in ``params_``."""
        return self.coef_, np.eye(len(self.coef_))

    def _later_roles(
        self, names: list[Any], given: dict[str, PerRow], wanted: tuple[str, ...]
    ) -> dict[str, PerRow]:
        """The ``wanted`` roles that are not given come from the columns that `fit` named."""
        remembered = {role: name for role, name in self._role_columns.items() if role in wanted}
        needed = ("available", "person") if "y" in given else ("available",)
        for role in needed:
            if role in remembered and role not in given and remembered[role] not in names:
                raise ValueError(
                    f"In fit, {role} was the column {remembered[role]!r}, which X lacks. Add it, or pass "
                    f"{role}=None to do without."
                )
        found = {role: name for role, name in remembered.items() if name in names}
        roles = (
            dict.fromkeys(_ROLES)
            | found
            | {role: value for role, value in given.items() if role in (*wanted, "y")}
        )
        if self._reuses_labels and roles["person"] is None:
            raise ValueError(
                "In fit, different people had the same situation labels, so person is needed too."
            )
        return roles

    def _observe(self, X: MatrixLike, given: dict[str, PerRow], *, reset: bool = False) -> Observed:
        if reset:
            self._role_columns = {role: name for role, name in given.items() if isinstance(name, str)}
        table, given = split_roles(X, given)
        if len(table.shape) != 2:
            check_matrix(table)  # raises the usual error
        choices = Choices.of(table.shape[0], given) if table.shape[0] else None
        if reset:
            names = [name for name in table.names or () if isinstance(name, str)]
            varying = [choices is None or choices.varies(table.read(j)) for j in range(len(names))]
            self.unused_columns_ = [name for name, varies in zip(names, varying, strict=True) if not varies]
        table = table.without(self.unused_columns_)
        weights = None
        if reset and choices and table.names:
            weights = choices.unsorted(choices.spread(choices.weights))
        matrix = check_features(self, table, reset=reset, allow_nan=True, sample_weight=weights)
        assert choices is not None
        if reset:
            self._reuses_labels = len(np.unique(choices.situations)) < len(choices.situations)
            self._alternatives = []
        values = matrix[choices.rows].astype(np.float64, copy=False)
        if np.isnan(values).any():
            row, column = np.argwhere(np.isnan(values))[0]
            raise ValueError(
                f"X contains NaN at row {choices.rows[row]}, column {self.terms_[column]!r}. Only an "
                "unavailable alternative may have a missing attribute."
            )
        if check_bool("constants", self.constants):
            values = np.hstack([values, self._constants(choices, given["alternative"], reset)])
        if not values.shape[1]:
            raise ValueError(
                "No column of X varies within a situation, so none can affect a choice. Add one that does, "
                "or set constants=True."
            )
        return Observed(choices, values, given)

    @property
    def terms_(self) -> list[str]:
        """The columns, with ``column[level]`` for each indicator of a factor, and then any constants."""
        return super().terms_ + [f"constant:{label}" for label in self._alternatives[1:]]

    def _constants(self, choices: Choices, alternative: Any, reset: bool) -> FloatArray:
        if alternative is None:
            raise ValueError("constants=True needs alternative=, which labels each row.")
        labels, codes = number_labels(alternative, choices.n_given, "alternative")
        codes = codes[choices.rows]
        present = labels[np.unique(codes)].tolist()
        if reset:
            reference = present[0] if self.reference is None else self.reference
            if reference not in present:
                raise ValueError(f"reference must be one of the alternatives {present}, got {reference!r}.")
            self._alternatives = [reference, *(label for label in present if label != reference)]
        elif unseen := [label for label in present if label not in self._alternatives]:
            raise ValueError(f"The alternative {unseen[0]!r} was not seen in fit, so it has no constant.")
        matches = [[label == known for known in self._alternatives[1:]] for label in labels.tolist()]
        return np.array(matches, np.float64)[codes]

    def _position(self, term: object, argument: str) -> int:
        if isinstance(term, str) and term in self.terms_:
            return self.terms_.index(term)
        if isinstance(term, str) and term in self.unused_columns_:
            raise ValueError(f"{argument} lists {term!r}, which never varies within a situation.")
        column = column_position(self, term, argument)
        first, end = term_starts(fitted_schema(self))[column : column + 2].tolist()
        if end - first != 1:
            raise ValueError(
                f"{argument} lists the factor {term!r}. Name its terms: {self.terms_[first:end]}."
            )
        return first

    def fit(
        self,
        X: MatrixLike,
        y: PerRow,
        *,
        situation: PerRow,
        person: PerRow = None,
        alternative: PerRow = None,
        available: PerRow = None,
        sample_weight: PerRow = None,
        cluster: PerRow = None,
    ) -> Self:
        """Fit to long data: one row for each alternative of each choice, in any order.

        Each argument after ``X`` holds one value for each row, or names the column of ``X`` that does.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_attributes)
        y
            1 for the chosen alternative, and otherwise 0.
        situation
            Which choice the row belongs to. With ``person``, different people may reuse a label.
        person : optional
            Who chose. By default each situation is another person.
        alternative : optional
            The alternative's label, for ``constants``.
        available : optional
            0 leaves the row out; its attributes may be missing.
        sample_weight : optional
            The weight of the situation; in a mixed logit, of the person. Unless ``frequency_weights`` is set,
            they are scaled to a mean of 1.
        cluster : optional
            Labels of related choices, for the standard errors; people by default.
        """
        kind = check_choice("covariance_type", self.covariance_type, ["auto", "hessian", "robust", "cluster"])
        if cluster is not None and kind not in ("auto", "cluster"):
            raise ValueError('cluster is used only with covariance_type="auto" or "cluster".')
        if self.reference is not None and not check_bool("constants", self.constants):
            raise ValueError(
                "reference names the alternative without a constant, so it needs constants=True."
            )
        roles = {"situation": situation, "person": person, "alternative": alternative, "available": available}
        others = {"y": y, "sample_weight": sample_weight, "cluster": cluster}
        with self._unchanged_on_failure():
            choices, values, given = self._observe(X, roles | others, reset=True)
            if not check_bool("frequency_weights", self.frequency_weights):
                shares = choices.weights / choices.weights.max()
                choices = dataclasses.replace(choices, weights=shares / shares.mean())
            is_panel = kind == "auto" and choices.people is not None
            clusters = choices.owners if kind == "cluster" or is_panel else None
            if cluster is not None:
                codes = number_labels(given["cluster"], choices.n_given, "cluster")[1]
                clusters = choices.per_situation(codes, "cluster")
            design = choices.differences(values)
            self.n_situations_ = float(choices.weights.sum())
            if not 1e-50 < self.n_situations_ < 1e50:
                raise ValueError(
                    "sample_weight counts situations, so rescale it to a sum between 1e-50 and 1e50."
                )
            self._scales = self._identified_scales(choices, design)
            self._fit(choices, design / self._scales, clusters)
            n_constants = len(self._alternatives) - 1 if self.constants else 0
            self._null = null_log_likelihood(choices, values[:, values.shape[1] - n_constants :]), n_constants
            # Sampling weights, the selection of terms, and dependence that the likelihood leaves out take the
            # ratio's chi-squared law away.
            n_units = len(choices.person_starts if self._models_people else choices.situation_starts) - 1
            is_clustered = clusters is not None and 1 < len(np.unique(clusters)) < n_units
            is_weighted = not self.frequency_weights and bool(np.ptp(choices.weights))
            self._has_ratio_test = not (is_weighted or is_clustered or self._selects_terms)
        return self

    def _identified_scales(self, choices: Choices, design: FloatArray) -> FloatArray:
        """Each term's standard deviation within a situation, if the data identify them all."""
        largest = np.abs(design).max(axis=0)
        if not largest.all():
            raise ValueError(
                f"Column {self.terms_[largest.argmin()]!r} never varies within a situation, so it cannot "
                "affect a choice. Drop it, or multiply it by an indicator of an alternative."
            )
        if (extreme := (largest < 1e-100) | (largest > 1e100)).any():
            raise ValueError(
                f"Column {self.terms_[extreme.argmax()]!r} varies by {largest[extreme][0]:.3g}, so the "
                "variance of its taste cannot be stored. Rescale it."
            )
        products = derivatives(choices, design / largest, logit(choices, np.zeros(len(design)))[0])[1]
        roots = np.sqrt(products.diagonal())
        variances, directions = np.linalg.eigh(products / roots / roots[:, None])
        if variances[0] < 1e-12:
            terms = [
                term for term, part in zip(self.terms_, directions[:, 0], strict=True) if abs(part) > 1e-4
            ]
            raise ValueError(f"The terms {terms} are collinear within situations. Drop one of them.")
        return largest * roots / np.sqrt(choices.weights.sum())

    def _fit_logit(self, choices: Choices, design: FloatArray, tol: float, max_iter: int) -> LogitFit:
        fit = fit_logit(choices, design, tol, max_iter)
        if fit.diverging.any():
            warn(
                f"Separation: the terms {[self.terms_[j] for j in np.flatnonzero(fit.diverging)]} predict "
                "some choices perfectly, so their estimates are infinite. Drop them or those situations.",
                ConvergenceWarning,
            )
        return fit

    def _covariance(
        self,
        inverse: FloatArray,
        scores: FloatArray,
        weights: FloatArray,
        clusters: IntArray | None,
        root: InformationRoot,
    ) -> FloatArray:
        """From the inverse information, and the score, weight and cluster of each independent unit.

        It also names the method and sets the degrees of freedom.
        """
        self._df: float | FloatArray = np.inf
        self._method = "inverse Hessian" if self.covariance_type == "hessian" else "sandwich"
        if self.covariance_type == "hessian":
            return inverse
        copies = weights if self.frequency_weights else np.ones(len(weights))
        totals: FloatArray = scores * (weights / copies)[:, None]
        most_df = np.full(len(inverse), np.inf)
        if clusters is not None:
            codes, weighted = np.unique(clusters, return_inverse=True)[1], scores * weights[:, None]
            if self.covariance_type == "auto" and 1 < codes.max() + 1 < copies.sum():
                totals, most_df = jackknife_scores(weighted, root, codes)
            else:
                totals = summed(weighted, codes)
            copies = np.ones(len(totals))
            self._method += f" over {len(totals)} clusters"
        moves = totals @ inverse
        covariance, n_units = moves.T * copies @ moves, float(copies.sum())
        if self.covariance_type == "robust":
            return covariance
        if n_units < 2:
            if self.covariance_type == "cluster":
                raise ValueError("Clustered standard errors need at least two values of cluster or person.")
            self._method = "inverse Hessian"  # all choices are one person's, and describe only that person
            return inverse
        self._df = n_units - 1
        if self.covariance_type == "cluster":
            return covariance * n_units / (n_units - 1)
        # Satterthwaite's degrees of freedom, halved because few units rarely show how uneven their moves can
        # be.
        variances = np.maximum(covariance.diagonal(), 1e-300)
        evenness = 1 / np.maximum(copies @ np.square(moves**2 / variances), 1e-300)
        self._df = np.clip(1.5 * evenness, 1, n_units - 1)
        # A sandwich collapses where a term rests on a few choices. The Hessian's error does not.
        factors = np.sqrt(np.maximum(1 + 1 / self._df, inverse.diagonal() / variances))
        factors[most_df == 0] = np.nan
        self._df = np.clip(most_df, 1, self._df)
        self._method += ", at least the Hessian's"
        return covariance * factors * factors[:, None]

    def _store(self, names: list[str], params: FloatArray, covariance: FloatArray, n_free: int) -> None:
        self.param_names_, self.params_, self.params_covariance_ = names, params, covariance
        self.coef_ = params[: len(self.terms_)]
        self.stderr_ = np.sqrt(covariance.diagonal()[: len(self.terms_)])
        self.aic_ = 2 * (n_free - self.log_likelihood_)
        self.bic_ = n_free * float(np.log(self.n_situations_)) - 2 * self.log_likelihood_

    def coef_table(self) -> CoefficientTable:
        """Every parameter with its standard error and t test."""
        check_is_fitted(self, "coef_")
        stderr = np.sqrt(self.params_covariance_.diagonal())
        note = "NaN: the estimate is infinite or rests on one cluster, or the likelihood is flat."
        return t_tests(self.param_names_, self.params_, stderr, self._df, self._method, note)

    def summary(self) -> Summary:
        """The table of parameters as text, with the likelihood, McFadden's R-squared and the ratio test."""
        table, unused = self.coef_table().summary(), ", ".join(self.unused_columns_)
        left_out = [f"Left out, as constant within situations: {unused}"] if unused else []
        lines, statistics = fit_statistics(self, self._has_ratio_test)
        return table.extended(lines + left_out, statistics)

    def willingness_to_pay(self, price: int | str) -> WillingnessToPay:
        """Minus each other term's mean taste over that for ``price``, a column's name or position."""
        check_is_fitted(self, "coef_")
        tastes, slopes = self._mean_tastes()
        known = ~np.isnan(self.params_covariance_.diagonal())
        covariance = slopes[:, known] @ self.params_covariance_[np.ix_(known, known)] @ slopes[:, known].T
        unknown = slopes[:, ~known].any(axis=1)
        covariance[unknown] = covariance[:, unknown] = np.nan
        df = np.broadcast_to(self._df, known.shape)[: len(tastes)]
        return willingness_to_pay(self.terms_, tastes, covariance, self._position(price, "price"), df)

    def _probabilities(self, choices: Choices, values: FloatArray) -> FloatArray:
        return self._predict(choices, choices.differences(values) / self._scales, False)

    def _observe_roles(
        self, X: MatrixLike, roles: dict[str, PerRow], weighted: bool, **more: PerRow
    ) -> Observed:
        """Weights count only in an average over situations."""
        check_is_fitted(self, "coef_")
        if unknown := sorted(set(roles) - set(_ROLES)):
            raise TypeError(
                f"Unexpected argument {unknown[0]!r}; the rows are described by {', '.join(_ROLES)}."
            )
        table = as_table(X)
        require_same_order({"X": X, **roles, **more})
        given = self._later_roles(table.names or [], roles | more, _ROLES if weighted else _ROLES[:-1])
        passed = roles.get("sample_weight")
        return self._observe(
            table.without([passed] if isinstance(passed, str) and not weighted else []), given
        )

    def predict_proba(self, X: MatrixLike, **roles: PerRow) -> FloatArray:
        """Each row's probability in the population; 0 if it is not available.

        ``roles`` are ``situation``, ``person``, ``alternative``, ``available`` and ``sample_weight``, as in
        `fit`. The weights have no effect here.
        """
        choices, values, _ = self._observe_roles(X, roles, False)
        return choices.unsorted(self._probabilities(choices, values))

    def predict(self, X: MatrixLike, **roles: PerRow) -> IntArray:
        """1 for the likeliest row of each situation, and otherwise 0. ``roles`` are as in `predict_proba`."""
        choices, values, _ = self._observe_roles(X, roles, False)
        situations = choices.spread(np.arange(len(choices.chosen)))
        best = np.lexsort((-self._probabilities(choices, values), situations))[choices.situation_starts[:-1]]
        return np.bincount(choices.rows[best], minlength=choices.n_given)

    def score(self, X: MatrixLike, y: PerRow, **roles: PerRow) -> float:
        """The log-likelihood for each situation. ``roles`` are as in `predict_proba`."""
        choices, values, _ = self._observe_roles(X, roles, True, y=y)
        logs = self._predict(choices, choices.differences(values) / self._scales, True)
        return float(logs.sum() / choices.weights.sum())

    def _market(
        self, X: MatrixLike, roles: dict[str, PerRow]
    ) -> tuple[Choices, FloatArray, list[Any], IntArray]:
        choices, values, given = self._observe_roles(X, roles, True)
        if given["alternative"] is None:
            raise ValueError("Shares and elasticities need alternative=, which labels each row.")
        labels, codes = number_labels(given["alternative"], choices.n_given, "alternative")
        return choices, values, labels.tolist(), codes[choices.rows]

    def _shares(self, choices: Choices, values: FloatArray, codes: IntArray, count: int) -> FloatArray:
        weights = choices.spread(choices.weights / choices.weights.sum())
        return np.bincount(codes, weights * self._probabilities(choices, values), count).astype(np.float64)

    def predict_shares(self, X: MatrixLike, **roles: PerRow) -> TabularDict[float]:
        """Each alternative's mean probability. ``roles`` are as in `predict_proba`, with ``alternative``."""
        choices, values, labels, codes = self._market(X, roles)
        shares = self._shares(choices, values, codes, len(labels)).tolist()
        return TabularDict(zip(labels, shares, strict=True), ("alternative", "share"))

    def elasticities(
        self, X: MatrixLike, attribute: int | str, **roles: PerRow
    ) -> TabularDict[dict[Any, float]]:
        """``result[a][b]`` is the percentage by which b's share changes when a's ``attribute`` rises by 1%.

        ``roles`` are as in `predict_shares`. The share of an alternative that is never available has NaN.
        """
        choices, values, labels, codes = self._market(X, roles)
        column = self._position(attribute, "attribute")
        original, shares = values[:, column].copy(), self._shares(choices, values, codes, len(labels))
        # A central difference that moves no utility by much over 1e-5 is exact to about 1e-10.
        step, result = 1e-5 * self._scales[column] / max(np.abs(original).max(), self._scales[column]), {}
        for code, label in enumerate(labels):
            sides = []
            for change in (step, -step):
                values[:, column] = original * (1 + change * (codes == code))
                sides.append(self._shares(choices, values, codes, len(labels)))
            slopes = (sides[0] - sides[1]) / (2 * step * np.where(shares > 0, shares, np.nan))
            result[label] = dict(zip(labels, slopes.tolist(), strict=True))
        return TabularDict(result, ("changed", "alternative", "elasticity"))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False  # the rows are not samples: they come in situations
        tags.target_tags.required = True
        return tags
