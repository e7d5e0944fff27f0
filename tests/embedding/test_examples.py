"""Builds the Cython and C++ examples against the installed package and an installed core."""

import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_diabetes, load_iris
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import Lasso, LogisticRegression

from statblitz.forest import RandomForestClassifier, RandomForestRegressor
from tests.oracles import kernels as oracle

ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(command, cwd=cwd, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    folder = shutil.copytree(ROOT / "examples/cython", tmp_path_factory.mktemp("cython") / "example")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CFLAGS", "-O0")
        run(sys.executable, "setup.py", "build_ext", "--inplace", cwd=folder)
        patch.syspath_prepend(folder)
        return importlib.import_module("pipeline")


def test_the_table_gives_right_answers(pipeline):
    X, y = load_diabetes(return_X_y=True)
    peer, (coef, intercept) = Lasso(0.1, tol=1e-12).fit(X, y), pipeline.sparse_fit(X, y, 0.1, 3)
    assert_allclose(coef, peer.coef_ * (np.abs(peer.coef_) >= np.sort(np.abs(peer.coef_))[-3]), rtol=1e-6)
    assert intercept == pytest.approx(peer.intercept_)
    rows, labels = pipeline.quantize(X, 7)
    assert len(set(rows)) == 7
    assert_array_equal(labels, cdist(X, X[rows]).argmin(axis=1))
    gram, dependence = pipeline.similarity(X, X**2 * 20, 30)
    assert_allclose(gram, np.exp(-30 * cdist(X, X**2 * 20, "sqeuclidean")))
    K, L = (oracle.centered(np.exp(-30 * cdist(Z, Z, "sqeuclidean"))) for Z in (X, X**2 * 20))
    assert dependence == pytest.approx(np.vdot(K, L) / 441**2)
    assert pipeline.hashes(b"") == (0, 0x811C9DC5, 0xCBF29CE484222325)
    assert pipeline.hashes(b"a") == (0x3C2569B2, 0xE40C292C, 0xAF63DC4C8601EC8C)
    assert pipeline.pair(47, 32) == 3192


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
def test_the_logistic_path_is_scikit_learns(pipeline):
    X, y = load_iris(return_X_y=True)
    X, y, weights, alphas = (
        X - X.mean(axis=0),
        (y == 1) * 1.0,
        1.0 + np.arange(150) % 3,
        np.array([0.1, 0.03]),
    )
    for alpha, coef, intercept in zip(alphas, *pipeline.logistic_path(X, y, weights, alphas), strict=True):
        options = {"penalty": "elasticnet"} if "penalty" in LogisticRegression().get_params() else {}
        peer = LogisticRegression(
            C=1 / alpha / 300, l1_ratio=0.5, solver="saga", tol=1e-10, max_iter=10**5, **options
        )
        peer.fit(X, y, weights)
        assert_allclose([*coef, intercept], [*peer.coef_[0], *peer.intercept_], atol=1e-6)


@pytest.mark.parametrize("document", ["", "The cat; the CAT_2 x", "İstanbul'da ΟΔΟΣ — naïve 東京 😀 ٣٤"])
def test_text_is_hashed_as_by_scikit_learn(pipeline, document):
    expected = HashingVectorizer(ngram_range=(1, 2)).transform([document])
    slots, values = pipeline.hashed_words(document)
    assert_array_equal(slots, expected.indices)
    assert_allclose(values, expected.data)


def test_forests_predict_as_in_python(pipeline):
    X, y = load_iris(return_X_y=True)
    X[::7, 2] = np.nan
    classifier, regressor = RandomForestClassifier(5).fit(X, y), RandomForestRegressor(5).fit(X, y)
    assert_array_equal(pipeline.forest_scores(classifier, X, 3), classifier.predict_proba(X))
    assert_array_equal(pipeline.forest_scores(regressor, X, 1)[:, 0], regressor.predict(X))
    with pytest.raises(ValueError, match="d = 4 and width = 3"):
        pipeline.forest_scores(classifier, X, 2)
    classifier.trees_["children"][0] = 10**6
    with pytest.raises(ValueError, match="damaged"):
        pipeline.forest_scores(classifier, X, 3)


def test_failures_come_back_as_codes(pipeline):
    X, y = load_diabetes(return_X_y=True)
    for call, message in [
        (lambda: pipeline.sparse_fit(X, y * np.nan, 1, 1), "y contains NaN"),
        (lambda: pipeline.sparse_fit(X, y, -1, 1), "alpha"),
        (lambda: pipeline.quantize(X, 500), "k must"),
        (lambda: pipeline.similarity(X, X, 0), "gamma"),
        (lambda: pipeline.pair(2**63, 2**63), "64 bits"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(RuntimeError, match="did not converge"):
        pipeline.sparse_fit(X, y, 1e-3, 1, max_iter=1)


def test_a_cython_density_is_sampled(pipeline):
    result = pipeline.sample(20_000)
    assert (np.abs(result.draws.mean(axis=(0, 1)) - [0, 0.5]) < 4 * result.mcse).all()


def test_the_cpp_example_finds_the_installed_core(tmp_path):
    if not (ROOT / "build/dev/libstatblitz_core.a").exists():
        pytest.skip("needs the build folder of `make build`")
    run("cmake", "--install", ROOT / "build/dev", "--component", "core", "--prefix", "prefix", cwd=tmp_path)
    run(
        "cmake",
        "-S",
        ROOT / "examples/cpp",
        "-B",
        "out",
        f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix",
        cwd=tmp_path,
    )
    run("cmake", "--build", "out", cwd=tmp_path)
    lines = run(tmp_path / "out/example", cwd=tmp_path).splitlines()
    assert lines[:2] == ["y = 1.000 + 2.000 x", "centres 1 and 11"]
    assert lines[2:] in ([], ["x'x = 370"])  # the machine need not have a BLAS
