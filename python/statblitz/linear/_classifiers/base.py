"""What the linear classifiers share: prediction, and the form of their weights."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from statblitz._base.estimator import Estimator
from statblitz._base.linear import wide_product
from statblitz._base.typing import FloatArray, MatrixLike
from statblitz._input import TermInput, read_fitted


class LinearClassifier(TermInput, ClassifierMixin, Estimator):
    """Predicts the class with the highest ``X @ coef_.T + intercept_``; of two, the second if that is
    positive.
    """

    classes_: NDArray[Any]
    coef_: FloatArray
    intercept_: FloatArray

    def _dense_coef(self) -> FloatArray:
        coef: Any = self.coef_
        return coef.toarray() if sp.issparse(coef) else coef

    def sparsify(self) -> Self:
        """Store ``coef_`` as a CSR matrix, which is smaller if most coefficients are 0."""
        check_is_fitted(self)
        self.coef_ = sp.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Undo :meth:`sparsify`."""
        check_is_fitted(self)
        self.coef_ = self._dense_coef()
        return self

    def decision_function(self, X: MatrixLike) -> FloatArray:
        """The scores, of shape (n_samples,) for two classes and otherwise (n_samples, n_classes)."""
        X, schema = read_fitted(self, X, sparse="either")
        scores = wide_product(X, self._dense_coef().T, schema) + self.intercept_
        return (scores[:, 0] if scores.shape[1] == 1 else scores).astype(X.dtype, copy=False)

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """The predicted labels."""
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
