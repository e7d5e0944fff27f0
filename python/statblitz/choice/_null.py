"""The model without attributes, against which a fit is measured."""

from typing import Any

import numpy as np
from scipy.special import chdtrc, xlogy

from statblitz._base.coefficients import pvalue_text
from statblitz._base.typing import FloatArray
from statblitz.choice._data import Choices
from statblitz.choice._logit import fit_logit


def null_log_likelihood(choices: Choices, constants: FloatArray) -> float:
    """That of the best model with only the ``constants``, rows x indicators; with none, of equal shares."""
    sizes, count = np.diff(choices.situation_starts), constants.shape[1]
    if not count:
        return float(-choices.weights @ np.log(sizes))
    if (sizes == count + 1).all() and (choices.sums(constants) == 1).all():
        # With every alternative always offered, the constants reproduce the observed shares.
        chosen, total = choices.weights @ constants[choices.chosen], choices.weights.sum()
        chosen = np.append(chosen, max(total - chosen.sum(), 0))
        return float(xlogy(chosen, chosen / total).sum())
    return fit_logit(choices, choices.differences(constants), 1e-12, 100).log_likelihood


def fit_statistics(model: Any, tests: bool) -> tuple[list[str], dict[str, float]]:
    """The lines that end the summary of R's ``mlogit``, and their figures."""
    fitted = model.log_likelihood_
    figures = {"n_situations": model.n_situations_, "log_likelihood": fitted}
    figures |= {"aic": model.aic_, "bic": model.bic_}
    line = "{n_situations:.10g} situations, log-likelihood {log_likelihood:.3f}, AIC {aic:.1f}, BIC {bic:.1f}"
    lines = [line.format(**figures)]
    if not hasattr(model, "_null"):  # format 1 did not store it
        return lines, figures
    null, n_constants = model._null
    figures |= {"null_log_likelihood": null, "mcfadden_r_squared": 1 - fitted / (null or np.nan)}
    lines.append(
        f"McFadden's R-squared {figures['mcfadden_r_squared']:.4g}, against the log-likelihood {null:.3f} of "
        + ("the constants alone" if n_constants else "equal shares")
    )
    if tests and (df := len(model.params_) - n_constants):
        statistic = max(2 * (fitted - null), 0)
        figures |= {"lr_statistic": statistic, "df_model": df, "lr_pvalue": chdtrc(df, statistic)}
        lines.append(
            f"Likelihood ratio {statistic:.5g} on {df} degrees of freedom, p-value "
            f"{pvalue_text(figures['lr_pvalue'])} if the model is right"
        )
    return lines, figures
