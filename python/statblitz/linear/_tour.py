"""This family's stops on the tour."""

from typing import Any

import numpy as np
import sklearn.linear_model
from sklearn.datasets import load_diabetes
from sklearn.preprocessing import PolynomialFeatures, scale

from statblitz._runtime.tour import Stop
from statblitz.linear import LassoCV


def _describe(model: Any) -> str:
    error = model.mse_path_.mean(axis=1).min()
    return (
        f"alpha {model.alpha_:.3f}, {np.count_nonzero(model.coef_)} columns kept, held-out error {error:.0f}"
    )


def stops() -> list[Stop]:
    X, y = load_diabetes(return_X_y=True)
    X = scale(PolynomialFeatures(3, interaction_only=True, include_bias=False).fit_transform(X))
    return [
        Stop(
            f"Cross-validated Lasso on diabetes with interactions, {X.shape[0]} x {X.shape[1]}",
            lambda: LassoCV(eps=0.01).fit(X, y),
            lambda: sklearn.linear_model.LassoCV(eps=0.01, max_iter=10_000).fit(X, y),
            _describe,
        )
    ]
