"""Runs programs that link the core alone. STATBLITZ_PROGRAMS may name others: ``wine build/{}.exe``."""

import io
import os
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier

import statblitz
from statblitz import cluster, forest, linear, robust
from tests.trials import EFFORT

ROOT = Path(__file__).parents[2]
SOURCES = {"table_test": "tests/embedding/table_test.cpp", "predict": "examples/cpp/predict.cpp"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, core = tmp_path_factory.mktemp("programs"), ROOT / "build/dev/libstatblitz_core.a"
    pattern = os.environ.get("STATBLITZ_PROGRAMS")
    if not (pattern or core.exists()):
        pytest.skip("needs the build folder of `make build`")

    def run(name, file, rows=""):
        if not (pattern or (folder / name).exists()):
            includes = "-Isrc_cpp", f"-I{statblitz.get_include()}"
            build = ["c++", "-std=c++20", *includes, SOURCES[name], core, "-pthread", "-o", folder / name]
            subprocess.run(build, cwd=ROOT, check=True)
        command = pattern.format(name).split() if pattern else [folder / name]
        return subprocess.run([*command, file], input=rows, capture_output=True, encoding="utf-8")

    return run


def saved(model, folder):
    statblitz.save(model, folder / "model.zip")
    return folder / "model.zip"


def table(n=200):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "size": random.normal(size=n),
            "town": random.choice(["Zürich", 'a "b" \\', "\U0001f600"], n, p=[0.5, 0.3, 0.2]),
            "floor": pd.Categorical(random.choice([-1, 2, 30], n)),
            "age": random.normal(size=n),
        }
    )


def lines(frame):
    return "".join("\t".join("" if pd.isna(v) else str(v) for v in row) + "\n" for row in frame.to_numpy())


def assert_predicts_alike(run, model, folder, new, rows=None):
    done = run("predict", saved(model, folder), rows or lines(new))
    assert done.returncode == 0, done.stderr
    classes, *found = (line.split("\t")[:-1] for line in done.stdout.splitlines())
    method = next(name for name in ("predict_proba", "decision_function", "predict") if hasattr(model, name))
    expected = np.reshape(getattr(model, method)(new), (len(new), -1))
    assert_allclose(np.array(found, float), expected, rtol=1e-9, atol=1e-12)
    assert classes == [str(label) for label in getattr(model, "classes_", [])]


def test_the_table(run, tmp_path):
    X = np.random.default_rng(0).random((300, 3))
    done = run("table_test", saved(forest.RandomForestRegressor(5).fit(X, X[:, 0] * X[:, 1]), tmp_path))
    assert (done.returncode, done.stdout) == (0, "")


BASES = {"LinearRegressor", "LinearClassifier", "MeanModel"}
KINDS = [
    kind
    for family in (linear, robust, forest)
    for kind in (getattr(family, name) for name in family.__all__)
    if BASES & {base.__name__ for base in getattr(kind, "__mro__", ())}
    or kind.__name__.endswith(
        ("ForestClassifier", "RandomForestRegressor", "TreesClassifier", "TreesRegressor")
    )
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_a_saved_model_predicts_as_in_python(kind, run, tmp_path):
    X, model = table(), kind()
    y = np.exp(X["size"] / 2 + (X["town"] == "Zürich") + np.random.default_rng(1).normal(size=len(X)) / 3)
    new = X[:20].assign(town=["new", *X["town"][1:20]])
    assert_predicts_alike(
        run, model.fit(X, np.where(y > 2, "süß", "no") if is_classifier(model) else y), tmp_path, new
    )


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (linear.GLM(family="binomial"), lambda y: (y > 0) * 1.0),
        (linear.GLM(family="multinomial", alpha=0.01), lambda y: np.digitize(y, [0, 1])),
        (linear.GLM(family="negative_binomial", theta=2), lambda y: np.exp(y).round()),
        (linear.GLM(family="huber"), lambda y: y),
        (linear.TweedieRegressor(power=0), lambda y: y),
        (linear.BestSubset(2, family="poisson"), lambda y: np.exp(y).round()),
        (linear.CoxRegression(), lambda y: np.column_stack([np.exp(y), np.ones(len(y))])),
        (linear.LogisticRegression(), lambda y: np.digitize(y, [0, 1])),
        (linear.LinearSVC(), lambda y: np.digitize(y, [0, 1])),
        (linear.Ridge(fit_intercept=False), lambda y: np.column_stack([y, y**2])),
        (linear.Lasso(0.01), lambda y: np.column_stack([y, y**2])),
        (forest.RandomForestRegressor(3), lambda y: np.column_stack([y, y**2])),
    ],
)
def test_other_families_and_several_outputs(model, target, run, tmp_path):
    X = table()
    y = target(X["size"].to_numpy() + np.random.default_rng(1).normal(size=len(X)))
    assert_predicts_alike(run, model.fit(X, y), tmp_path, X[:20])


def test_gaps_times_and_float32(run, tmp_path):
    X = table()
    y, holed = X["size"] + X["age"], X.mask(np.random.default_rng(0).random(X.shape) < 0.2)
    assert_predicts_alike(run, forest.RandomForestRegressor(3).fit(holed, y), tmp_path, holed[:50])
    assert (
        "row 0, column 0" in run("predict", saved(linear.Ridge().fit(X, y), tmp_path), "\tx\t2\t1\n").stderr
    )
    days = pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(np.arange(len(X)), "D")
    rows = lines(X.assign(day=days.as_unit("us").asi8))
    for model in linear.LinearRegression(), forest.RandomForestRegressor(3):
        assert_predicts_alike(run, model.fit(X.assign(day=days), y), tmp_path, X.assign(day=days), rows)
    numbers = X[["size", "age"]].astype(np.float32)
    assert_predicts_alike(run, linear.Ridge().fit(numbers, y), tmp_path, numbers[:9].astype(float))


def test_other_files_are_refused_with_the_reason(run, tmp_path):
    X, y = np.random.default_rng(0).random((30, 2)), np.arange(30.0)
    for model, reason in [
        (cluster.KMeans(2).fit(X), "holds a cluster.KMeans"),
        (linear.Ridge(), "not fitted"),
        (linear.GLM(family="poisson").fit(X, y, offset=X[:, 0]), "needs an offset"),
    ]:
        assert reason in run("predict", saved(model, tmp_path)).stderr


def rewritten(data, change):
    """With sound checksums, so that the damage reaches the parsers."""
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(out := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, change(name, source.read(name)))
    return out.getvalue()


@pytest.mark.parametrize("model", [linear.LogisticRegression(), forest.RandomForestClassifier(2)])
def test_damage_is_an_error_and_never_a_crash(model, run, tmp_path):
    X, random = table(30), np.random.default_rng(0)
    data = (path := saved(model.fit(X, X["age"] > 0), tmp_path)).read_bytes()
    for damaged, reason in [
        (data[: len(data) // 2], "not a whole file"),
        (data[:200] + b"?" + data[201:], "checksum"),
        (rewritten(data, lambda _, text: text.replace(b'"format":2', b'"format":9')), "needs a newer"),
        (rewritten(data, lambda name, text: b"[" * 10**6 if name == "model.json" else text), "JSON"),
    ]:
        path.write_bytes(damaged)
        assert reason in run("predict", path).stderr

    def garbled(name, text):
        changed = bytearray(text)
        if random.random() < (0.6 if name == "model.json" else 0.05):
            changed[random.integers(len(text))] = random.choice(list(b'0129-,"[]{}\xff'))
        return bytes(changed)

    for _ in range(int(30 * EFFORT)):
        path.write_bytes(rewritten(data, garbled))
        done = run("predict", path)
        assert done.returncode == bool(done.stderr)
