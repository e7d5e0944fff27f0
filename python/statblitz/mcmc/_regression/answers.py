"""What a fitted Bayesian regression answers: predictions, summaries and leave-one-out."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from statblitz._base.display import ResultTable
from statblitz._base.estimator import Estimator
from statblitz._base.parameters import (
    check_bool,
    check_choice,
    check_float,
    check_generator,
)
from statblitz._base.results import Summary
from statblitz._base.typing import FloatArray, IntArray, MatrixLike, RandomStateLike
from statblitz._base.warnings import warn
from statblitz._chains import export
from statblitz._chains.result import MCMCResult
from statblitz._input import (
    UNSEEN,
    TermInput,
    as_float64,
    as_table,
    check_features,
    check_sample_weight,
)
from statblitz._runtime.memory import require_memory
from statblitz._storage import TrainingData
from statblitz.mcmc._nuts import NUTSResult
from statblitz.mcmc._regression.families import FAMILIES, Response, read_response
from statblitz.mcmc._regression.inputs import read_groups, read_offsets, split_groups
from statblitz.mcmc._regression.layout import Layout, Rows
from statblitz.mcmc._regression.loo import LOOResult, by_refitting, leave_one_out, sum_error
from statblitz.mcmc._regression.model import Model

#: Of draws x rows, in one block.
_BLOCK_VALUES = 2**18


class PosteriorModel(RegressorMixin, TermInput, Estimator):
    """A subclass's ``fit`` sets these attributes."""

    posterior_: NUTSResult
    _layout: Layout
    _group_columns: list[str]
    _has_offset: bool
    _model = TrainingData[Model]()
    #: The fields of Rows and of Response.
    _training = TrainingData[tuple[Any, ...]]()
    __metadata_request__score: ClassVar = {"groups": False}

    def _posterior_of(self, model: Model, earlier: NUTSResult | None, n_draws: int) -> NUTSResult:
        raise NotImplementedError

    def _draws(self) -> FloatArray:
        return self.posterior_.draws.reshape(-1, self.posterior_.draws.shape[2])

    def _new_rows(self, X: MatrixLike, groups: Any, offset: Any) -> tuple[Rows, list[int]]:
        """And how many new levels each factor has. Those are numbered after the fitted ones."""
        check_is_fitted(self)
        table, roles, factors = as_table(X), vars(self).get("_role_columns", {}), self._layout.factors
        names = table.names or []

        def column(role: str, given: Any) -> Any:
            """If the argument named a column in the fit, that column serves by default."""
            name = roles.get(role) if given is None else given
            if isinstance(name, str) and name not in names and given is not None:
                raise ValueError(f"{role}={name!r} is not the name of a column of X.")
            return table.columns[names.index(name)] if isinstance(name, str) and name in names else given

        groups, offset = split_groups(X, column("groups", groups))[1], column("offset", offset)
        if present := [name for name in self._group_columns if name in names]:
            X, own, _ = split_groups(X, present)
            groups = own if groups is None else groups
        terms = check_features(self, X, reset=False)
        if offset is None and self._has_offset:
            raise ValueError(
                "The model was fitted with an offset, so it needs offset= here; 0 leaves it out."
            )
        labels = read_groups(groups, len(terms), factors[0].name if len(factors) == 1 else "group")
        if len(labels) == len(factors) == 1:
            labels = {factors[0].name: next(iter(labels.values()))}
        if unknown := [name for name in labels if name not in [factor.name for factor in factors]]:
            raise ValueError(
                f"groups has {unknown[0]!r}, but the model's are {[each.name for each in factors]}."
            )
        levels: list[IntArray] = []
        counts = []
        for name, field, *_ in factors:
            codes: IntArray = np.full(len(terms), UNSEEN)
            identities: IntArray = np.arange(len(terms))
            if name in labels:
                codes, identities = (
                    field.encode(labels[name], "groups").astype(np.intp),
                    labels[name].coded()[0],
                )
            new, numbers = np.unique(identities[codes == UNSEEN], return_inverse=True)
            codes[codes == UNSEEN] = len(field.places) + numbers
            levels.append(codes)
            counts.append(len(new))
        return Rows(terms, read_offsets(offset, len(terms)), levels), counts

    def _blocks(
        self, draws: FloatArray, effects: list[FloatArray], rows: Rows
    ) -> Iterator[tuple[slice, FloatArray]]:
        """Some rows at a time, and their scores under each draw."""
        step = max(1, _BLOCK_VALUES // len(draws))
        for start in range(0, len(rows.terms), step):
            block = slice(start, start + step)
            yield block, self._layout.scores(draws, effects, rows.take(block))

    def predict(
        self, X: MatrixLike, *, groups: Any = None, offset: ArrayLike | str | None = None, link: bool = False
    ) -> FloatArray:
        """The posterior mean of the mean of y, or with ``link`` of the linear score.

        A level that the fit did not see is averaged over the law of new levels, and so is every row if
        ``groups`` is neither given nor a column of X.
        """
        rows, counts = self._new_rows(X, groups, offset)
        layout, draws = self._layout, self._draws()
        is_linear = check_bool("link", link) or layout.family == "gaussian"
        draws = draws.mean(axis=0, keepdims=True) if is_linear else draws
        # One new level stands for all. Its effects come in opposite pairs, and are the same in every call.
        rng, normals, means = np.random.default_rng(0), [], np.empty(len(rows.terms), rows.terms.dtype)
        for factor, levels, count in zip(layout.factors, rows.levels, counts, strict=True):
            z = rng.standard_normal((len(draws), 1, 1 + len(factor.slopes))) * (not is_linear)
            z[1::2] = -z[:-1:2]
            normals.append(z[:, :count])
            np.minimum(levels, len(factor.field.places), out=levels)
        for block, scores in self._blocks(draws, layout.effects(draws, normals), rows):
            means[block] = (scores if is_linear else FAMILIES[layout.family].mean(scores)).mean(axis=0)
        return means

    def predict_draws(
        self,
        X: MatrixLike,
        *,
        kind: str = "outcome",
        groups: Any = None,
        offset: ArrayLike | str | None = None,
        trials: ArrayLike = 1,
        random_state: RandomStateLike = None,
    ) -> FloatArray:
        """An array of shape (n_chains * n_draws, n_rows), from the posterior predictive distribution.

        ``kind`` is "outcome" for new values of y, "mean" for their expectations, or "link" for scores. A
        binomial outcome counts the successes in ``trials``. Each new level gets an effect of its own in each
        draw; without ``groups``, each row is a new level.
        """
        rows, counts = self._new_rows(X, groups, offset)
        layout, draws, rng = self._layout, self._draws(), check_generator(random_state)
        kind, family = check_choice("kind", kind, ("outcome", "mean", "link")), FAMILIES[layout.family]
        sizes = as_float64(trials, "trials")
        is_whole = np.isfinite(sizes) & (sizes == np.abs(sizes).round()) & (sizes < 2**53)
        if sizes.shape not in ((), (len(rows.terms),)) or not is_whole.all():
            raise ValueError("trials must be a whole number that is at least 0, or one for each row.")
        if (sizes != 1).any() and (layout.family, kind) != ("binomial", "outcome"):
            raise ValueError("trials would have no effect, except on the outcomes of the binomial family.")
        shapes = [
            (len(draws), n, 1 + len(each.slopes)) for n, each in zip(counts, layout.factors, strict=True)
        ]
        size = len(draws) * len(rows.terms) + 3 * sum(map(np.prod, shapes))
        require_memory(8 * size, "A draw for each row", "Pass fewer rows at a time.")
        effects = layout.effects(draws, list(map(rng.standard_normal, shapes)))
        out, sizes = np.empty((len(draws), len(rows.terms))), np.broadcast_to(sizes, len(rows.terms))
        for block, values in self._blocks(draws, effects, rows):
            if kind != "link":
                values = family.mean(values)
            if kind == "outcome":
                values = family.draw(rng, sizes[block].astype(np.int64), values, layout.dispersions(draws))
            out[:, block] = values
        return out

    def score(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Any = None,
        offset: ArrayLike | None = None,
    ) -> float:
        """R^2 of `predict`, with a binomial y as the share of successes."""
        means = self.predict(X, groups=groups, offset=offset)
        weights = check_sample_weight(sample_weight, len(means))
        weights = np.ones(len(means)) if weights is None else weights
        response = read_response(self._layout.family, y, weights, getattr(self, "classes_", None))
        return float(r2_score(response.y, means, sample_weight=response.repeats * response.trials))

    def summary(self, level: float = 0.95) -> Summary:
        """Means, central credible intervals and diagnostics, for all but the effects of single levels."""
        check_is_fitted(self)
        level, posterior = check_float("level", level, above=0, below=1), self.posterior_
        is_shown = np.ones(len(posterior.names), bool)
        for _, places in self._layout.places():
            is_shown[places.effects] = False
        names = [name for name, shown in zip(posterior.names, is_shown, strict=True) if shown]
        part = MCMCResult(posterior.draws[:, :, is_shown])
        lower, upper = np.quantile(part.draws, [(1 - level) / 2, (1 + level) / 2], axis=(0, 1))
        columns = {"mean": part.mean, "std": part.std, "lower": lower, "upper": upper}
        columns |= {"ess_bulk": part.ess_bulk, "ess_tail": part.ess_tail, "rhat": part.rhat}
        notes = [f"{100 * level:g}% credible intervals; {posterior._note()}"]
        notes += [f"{len(each.field.places):,} levels of {each.name}" for each in self._layout.factors]
        formats = {"std": ".4g", "ess_bulk": ".0f", "ess_tail": ".0f", "rhat": ".3f"}
        return Summary(ResultTable({"name": names, **columns}, notes, {"": names, **columns}, formats))

    def _log_likelihoods(
        self, draws: FloatArray, some: slice | IntArray
    ) -> Iterator[tuple[slice, FloatArray]]:
        """Draws x rows, for blocks of some training rows."""
        layout, (rows, (y, trials, *_)) = self._layout, self._training
        if not self._model.units.all():
            raise ValueError("y is constant, so it has no density.")
        density, y, trials = FAMILIES[layout.family].log_density, y[some], trials[some]
        for block, scores in self._blocks(draws, layout.effects(draws), Rows(*rows).take(some)):
            yield block, density(y[block], trials[block], scores, layout.dispersions(draws))

    def _refitted_likelihoods(self, repeats: FloatArray, some: IntArray) -> FloatArray:
        model = self._model.reweighted(repeats * Response(*self._training[1]).trials)
        draws = self._posterior_of(model, None, self.posterior_.draws.shape[1]).draws
        blocks = self._log_likelihoods(draws.reshape(-1, draws.shape[2]), some)
        return np.vstack([values.T for _, values in blocks])

    def loo(self, refit: bool = True) -> LOOResult:
        """Estimate how well each training row is predicted from the others, by importance sampling.

        That fails for a row which moves the posterior much, so the model is refitted without it. More than 20
        such rows are left out in 20 folds. With ``refit=False`` they keep their rough terms, and it warns.
        Of a row with a weight above 1, one copy is left out.
        """
        check_is_fitted(self)
        refit, draws = check_bool("refit", refit), self._draws()
        if (n_draws := len(draws)) < 25:
            raise ValueError(f"Leave-one-out needs at least 25 draws, but there are {n_draws}. Call resume.")
        repeats, limit = Response(*self._training[1]).repeats, min(0.7, 1 - 1 / np.log10(n_draws))
        if len(repeats) == 1 and repeats[0] <= 1:
            raise ValueError("Leave-one-out needs at least two rows.")
        left_out, kept, shapes = np.hstack(
            [
                leave_one_out(np.ascontiguousarray(values.T), np.minimum(repeats[block], 1))
                for block, values in self._log_likelihoods(draws, slice(None))
            ]
        )
        # A row that a parameter of its own fits has a heavy tail, even if the draws show a lighter one.
        rows = np.flatnonzero((shapes > limit) | ((shapes > 0.4) & (kept - left_out > 0.2)))
        if refit:
            # In this order, the rows of one level fall into different folds.
            rows = rows[np.lexsort([rows, *Rows(*self._training[0]).take(rows).levels])]
            left_out[rows] = by_refitting(rows, repeats, self._refitted_likelihoods)
        elif len(rows):
            warn(f"Without refits, leave-one-out is unreliable for {len(rows)} influential row(s).")
        if count := np.isnan(left_out).sum():
            warn(
                f"{count} row(s) lie so far from the rest that their densities cannot be estimated, so elpd "
                "is NaN. Check the rows where pointwise is NaN, or choose another family."
            )
        elpd, stderr = float(repeats @ left_out), sum_error(left_out, repeats, Response(*self._training[1]).y)
        return LOOResult(elpd, stderr, float(repeats @ (kept - left_out)), len(rows), left_out, shapes)

    def to_arviz(self, log_likelihood: bool = True) -> Any:
        """The posterior as ArviZ takes it, with coefficients by term and group effects by level.

        With ``log_likelihood`` it has y and its log density in each draw, which ``arviz.compare`` needs.
        """
        check_is_fitted(self)
        layout, posterior, axes = self._layout, self.posterior_, export.DRAW_AXES
        draws, shape = posterior.draws, posterior.draws.shape[:2]
        variables: dict[str, export.Variable] = {"coef": ((*axes, "term"), draws[..., layout.coefs])}
        labels: dict[str, Any] = {"term": [layout.terms[j] for j in layout.used]}
        is_single = np.ones(draws.shape[2], bool)
        is_single[layout.coefs] = False
        for factor, places in layout.places():
            own, kinds = (f"{factor.name}_level", f"{factor.name}_term"), layout.kinds(factor)
            variables[f"{factor.name}_effect"] = (
                (*axes, *own),
                draws[..., places.effects].reshape(*shape, -1, len(kinds)),
            )
            labels |= dict(zip(own, (factor.levels(), kinds), strict=True))
            is_single[places.effects] = False
        variables |= {
            str(posterior.names[i]): (axes, draws[..., i]) for i in np.flatnonzero(is_single).tolist()
        }
        groups = {"posterior": variables, "sample_stats": posterior._sample_stats()}
        if check_bool("log_likelihood", log_likelihood):
            y, trials, repeats, _ = self._training[1]
            if (repeats % 1).any():
                raise ValueError(
                    "ArviZ cannot weigh rows by fractions. Pass log_likelihood=False, and use loo."
                )
            size = 24 * float(repeats.sum()) * shape[0] * shape[1]
            require_memory(size, "The log-likelihood", "Pass log_likelihood=False.")
            rows = np.arange(len(y)).repeat(repeats.astype(np.intp))
            blocks = self._log_likelihoods(self._draws(), slice(None))
            values = np.hstack([values for _, values in blocks]).reshape(*shape, -1)
            groups["log_likelihood"] = {"y": ((*axes, "row"), values[..., rows])}
            groups["observed_data"] = {"y": (("row",), (y * trials)[rows])}
        return export.to_arviz(groups, labels)
