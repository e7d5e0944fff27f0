"""CuPy's and PyTorch's arrays, memory and Ctrl-C."""

import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from statblitz._gram.samples import read
from statblitz.cluster import KMeans
from statblitz.kernels import gram, gram_operator, hsic, mmd
from statblitz.linear import Ridge

X = np.random.default_rng(0).normal(size=(203, 6))


@pytest.fixture
def pool(cupy):
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        yield pool


@pytest.mark.parametrize(
    "view",
    [lambda a: a, lambda a: a.T.copy().T, lambda a: a[::-2, 1::2], lambda a: a.astype("f4"), lambda a: a > 0],
)
def test_any_layout_is_read_and_left_as_it_was(view, cupy):
    array, host = view(cupy.asarray(X)), view(X)
    assert_allclose(gram(array).get(), gram(host), rtol=1e-6)
    assert hsic(array, array[:, 0]) == pytest.approx(hsic(host, host[:, 0]), rel=1e-5)
    assert mmd(array, host + 1) == pytest.approx(mmd(host, host + 1), rel=1e-5)
    model = KMeans(2, init=array[:2], max_iter=3).fit(array, sample_weight=cupy.ones(len(array)))
    assert_array_equal(model.predict(array).get(), KMeans(2, init=host[:2], max_iter=3).fit(host).labels_)
    assert_array_equal(array.get(), host)


def test_bad_arrays_get_the_usual_errors_and_gaps_their_usual_meaning(cupy):
    holed = X.copy()
    holed[7, 2] = np.nan
    for call in gram, KMeans(2).fit:
        with pytest.raises(ValueError, match="NaN at row 7, column 2"):
            call(cupy.asarray(holed))
    assert hsic(cupy.asarray(holed), X) == pytest.approx(hsic(holed, X), rel=1e-10)
    with pytest.raises(ValueError, match="X has 2 features"):
        KMeans(2).fit(X).predict(cupy.asarray(X[:, :2]))
    with pytest.raises(ValueError, match="overflow"):
        gram(cupy.asarray(X * 1e200), kernel="linear")


def test_the_cpu_takes_a_copy(cupy):
    array = cupy.asarray(X)
    assert_array_equal(gram(array, device="cpu"), gram(X))
    assert_array_equal(Ridge().fit(array, array[:, 0]).coef_, Ridge().fit(X, X[:, 0]).coef_)


def test_tensors_are_read_in_place_and_answered_in_kind(torch):
    tensor = torch.tensor(X, device="cuda", requires_grad=True)
    assert read(tensor, "X", on_gpu=True).values.data.ptr == tensor.data_ptr()
    model = KMeans(3, random_state=0).fit(tensor)
    for found, expected in [
        (gram(tensor), gram(X)),
        (gram_operator(tensor) @ tensor, gram(X) @ X),
        (model.predict(tensor), model.predict(X)),
        (gram(tensor.bfloat16()), gram(tensor.detach().bfloat16().float().cpu().numpy())),
    ]:
        assert found.is_cuda
        assert_allclose(found.cpu().numpy(), expected, rtol=1e-6, atol=1e-10)


def test_tensors_that_another_stream_is_still_writing(torch):
    expected, source = hsic(X, X), torch.tensor(X, device="cuda")
    hsic(source, source)
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.zeros_like(source)
        torch.cuda._sleep(10**8)
        tensor += source
        assert hsic(tensor, tensor) == pytest.approx(expected, rel=1e-10)


def test_memory_stays_far_below_the_matrix_and_the_points(cupy, pool):
    rows = cupy.asarray(np.random.default_rng(0).standard_normal((100_000, 1024), np.float32))
    pool.set_limit(3 * rows.nbytes // 2)
    assert KMeans(50, max_iter=2, random_state=0).fit(rows).n_iter_ == 2
    assert hsic(rows[:, :4], rows[:, 4:8]) > 0  # a Gram matrix would take 40 GB


def test_running_out_of_memory_says_so_and_loses_nothing(cupy, pool):
    model, rows = KMeans(2, device="cuda").fit(X), np.tile(X, (1000, 1))
    centers = model.cluster_centers_
    with pytest.raises(MemoryError, match=r"GPU has too little free memory.*device='cpu'"):
        gram(cupy.zeros((10**6, 1)))
    pool.free_all_blocks()
    pool.set_limit(2**20)
    with pytest.raises(MemoryError, match="GPU has too little free memory"):
        model.fit(rows)
    assert model.cluster_centers_ is centers


def test_ctrl_c_ends_long_work(cupy):
    rows = cupy.asarray(np.random.default_rng(0).normal(size=(30_000_000, 1)))
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(3)
    try:
        with pytest.raises(KeyboardInterrupt):
            hsic(rows, rows)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert hsic(X, X, device="cuda") == pytest.approx(hsic(X, X), rel=1e-10)
