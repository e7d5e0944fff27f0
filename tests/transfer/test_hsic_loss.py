import numpy as np
import pytest
import torch

from statblitz.kernels import Kernel, gram, hsic
from statblitz.transfer import hsic_loss

KERNELS = [
    "rbf",
    "laplacian",
    "linear",
    "polynomial",
    "distance",
    *(Kernel("matern", nu=nu) for nu in (0.5, 1.5, 2.5)),
]
KERNELS += [Kernel(name, 0.7) for name in ("rbf", "laplacian", "matern", "polynomial")]


def pair(n):
    X, noise = np.random.default_rng(0).normal(size=(2, n, 2))
    return X, X**2 + noise


@pytest.mark.parametrize("estimator", ["biased", "unbiased"])
@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_it_equals_hsic_and_passes_gradcheck(kernel, estimator):
    options = {"kernel": kernel, "estimator": estimator}
    for data in (pair(41), np.round(pair(40)), pair(520)):
        assert hsic_loss(*map(torch.tensor, data), **options).item() == pytest.approx(
            hsic(*data, **options), rel=1e-9
        )
    tensors = [torch.tensor(values, requires_grad=True) for values in pair(7)]
    assert torch.autograd.gradcheck(lambda *both: hsic_loss(*both, **options), tensors)


def test_it_is_the_trace_formula():
    (K, L), H = map(gram, pair(30)), np.eye(30) - 1 / 30
    tensors, traces = (
        (torch.tensor(K), torch.tensor(L)),
        [np.trace(H @ A @ H @ B) for A, B in ((K, L), (K, K), (L, L))],
    )
    assert hsic_loss(*tensors, kernel="precomputed").item() == pytest.approx(traces[0] / 29**2)
    normalized = hsic_loss(*tensors, kernel="precomputed", normalize=True).item()
    assert normalized == pytest.approx(traces[0] / np.sqrt(traces[1] * traces[2]))


def test_labels_offsets_units_and_narrow_types():
    X, Y = np.round(np.array(pair(50)) * 8) / 8
    labels, x = np.where(Y[:, 0] > 1, "a", "b"), torch.tensor(X)
    assert hsic_loss(x, labels).item() == pytest.approx(hsic(X, labels, kernel="rbf"))
    assert hsic_loss(x, torch.tensor(labels == "a"), kernel=("rbf", "delta")).item() == pytest.approx(
        hsic(X, labels, kernel="rbf")
    )
    for changed in (x + 1.7e9, x * 1e-9, x.float() * 1e9, x.half(), x[:, None]):
        assert hsic_loss(changed, torch.tensor(Y + 1.7e9)).item() == pytest.approx(
            hsic(X, Y, kernel="rbf"), rel=1e-4
        )


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("kernel", KERNELS[:8], ids=str)
def test_equal_rows_have_finite_gradients(kernel, normalize):
    X, Y = pair(20)
    for values in (X.round(), X * 0):
        x = torch.tensor(values, requires_grad=True)
        loss = hsic_loss(x, Y, kernel=kernel, normalize=normalize)
        loss.backward()
        assert x.grad.isfinite().all()
    assert loss.item() == 0


def test_bad_input():
    X, Y = map(torch.tensor, pair(10))
    for arguments, message in [
        ((X, Y[:9]), "X has 10, Y has 9"),
        ((X / 0, Y), "X contains"),
        ((X[:1], Y[:1]), "2 rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            hsic_loss(*arguments)
    with pytest.raises(TypeError, match="Tensor"):
        hsic_loss(X.numpy(), Y)
    with pytest.raises(MemoryError, match="smaller batches"):
        hsic_loss(torch.zeros(10**6), torch.zeros(10**6))
