import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from statblitz.cluster import KMeans, StreamingKMeans
from statblitz.datasets import make_subgaussian_mixture
from tests.interruption import assert_interruptible
from tests.oracles.kmeans import same_partition
from tests.shared_data import read_table


def stream(X, k, batch=500, **params):
    model = StreamingKMeans(k, random_state=0, **params)
    for first in range(0, len(X), batch):
        model.partial_fit(X[first : first + batch])
    return model


def labelled(name):
    if name == "digits":
        return load_digits(return_X_y=True)
    table = read_table(f"classification/{name}.csv.gz")
    y = table.pop("lettr" if name == "letter" else "label").to_numpy()
    return table.to_numpy(np.float32), y


@pytest.mark.parametrize("name", ["digits", "letter", "mnist_5k"])
def test_cost_is_within_a_tenth_of_batch_in_any_order(name):
    X, y = labelled(name)
    k = len(set(y))
    batch = KMeans(k, n_init=5, random_state=0).fit(X).inertia_
    for order in (np.random.default_rng(0).permutation(len(X)), np.argsort(y, kind="stable")):
        for block_size in (None, 600):
            assert -stream(X[order], k, block_size=block_size).score(X) < 1.1 * batch


def test_a_rare_cluster_at_the_start_survives_many_levels():
    X, truth = make_subgaussian_mixture(30_000, separation=15, random_state=0)
    X[:5] += 3000
    truth[:5] = 3
    assert same_partition(stream(X, 4, block_size=140).predict(X), truth)


def test_the_summary_stays_small_and_keeps_weight_and_mean():
    X = np.random.default_rng(0).normal(size=(400_000, 2))
    model, sizes = StreamingKMeans(5, random_state=0), []
    for batch in np.split(X, 400):
        sizes.append(len(model.partial_fit(batch).summary_[0]))
    assert max(sizes[:40]) < 4096 + 700
    assert max(sizes) < 4096 + 2 * 700
    points, weights = model.summary_
    assert weights.sum() == model.n_samples_seen_ == len(X)
    assert_allclose(np.average(points, axis=0, weights=weights), X.mean(axis=0), atol=1e-12)


def test_batches_and_pickling_do_not_change_the_result():
    X = np.random.default_rng(0).normal(size=(5000, 3))
    whole = StreamingKMeans(4, random_state=0).fit(X)
    assert_array_equal(whole.labels_, whole.predict(X))
    resumed = pickle.loads(pickle.dumps(stream(X[:1500], 4, batch=7)))
    assert_array_equal(resumed.partial_fit(X[1500:]).cluster_centers_, whole.cluster_centers_)
    assert not hasattr(whole.partial_fit(X), "labels_")


def test_a_reused_buffer_is_not_kept():
    buffer = np.ones((10, 1))
    model = StreamingKMeans(1).partial_fit(buffer)
    buffer[:] = 3
    assert model.partial_fit(buffer).cluster_centers_ == 2


def test_merged_streams_cluster_their_union():
    X, truth = make_subgaussian_mixture(20_000, n_clusters=6, separation=15, random_state=0)
    left, right = stream(X[truth < 1], 6), stream(X[truth >= 1], 6)
    before = right.summary_
    merged = StreamingKMeans(6, random_state=0).merge(left).merge(right)
    assert same_partition(merged.predict(X), truth)
    assert merged.summary_[1].sum() == merged.n_samples_seen_ == len(X)
    assert_array_equal(right.summary_[0], before[0])
    assert right.merge(right).summary_[1].sum() == 2 * before[1].sum()


def test_unlike_streams_are_not_merged():
    frame = pd.DataFrame(np.eye(3), columns=list("abc"))
    model = StreamingKMeans(2).partial_fit(frame)
    for other, message in [
        (StreamingKMeans(2).partial_fit(np.eye(4)), "n_features_in_"),
        (StreamingKMeans(2).partial_fit(frame[list("cba")]), "feature_names_in_"),
        (StreamingKMeans(1).partial_fit(frame), "n_clusters=1"),
        (StreamingKMeans(2), "not fitted"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.merge(other)
    with pytest.raises(ValueError, match="n_clusters changed"):
        model.set_params(n_clusters=3).partial_fit(frame)


def test_short_weightless_and_repetitive_streams():
    model = StreamingKMeans(3).partial_fit([[1.0], [2.0]]).partial_fit([[1e200]], sample_weight=[0])
    with pytest.raises(NotFittedError, match="n_samples=2"):
        model.predict([[0.0]])
    assert sorted(model.partial_fit([[3.0]]).cluster_centers_.ravel()) == [1, 2, 3]
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        assert StreamingKMeans(3).fit(np.tile([[0.1], [0.7]], (2048, 1))).inertia_ == 0


def test_ctrl_c_leaves_the_stream_as_it_was():
    X = np.random.default_rng(0).random((1_000_000, 2), dtype=np.float32)
    model = StreamingKMeans(2000).partial_fit(X[:10])
    assert_interruptible(lambda: model.partial_fit(X), after=0.1)
    assert_array_equal(model.summary_[0], X[:10])


@pytest.mark.parametrize("name", ["digits", "letter"])
def test_reading_the_centres_after_each_batch_keeps_the_cost_in_a_sorted_stream(name):
    X, y = labelled(name)
    model = StreamingKMeans(len(set(y)), random_state=0)
    for batch in np.array_split(X[np.argsort(y, kind="stable")], 40):
        model.partial_fit(batch).predict(batch)
    assert -model.score(X) < 1.1 * KMeans(len(set(y)), n_init=5, random_state=0).fit(X).inertia_


def test_a_late_cluster_gets_a_centre_although_the_centres_were_read():
    X, truth = make_subgaussian_mixture(3000, separation=15, random_state=0)
    model = StreamingKMeans(3, random_state=0)
    for batch in np.array_split(X[np.argsort(truth)], 30):
        model.partial_fit(batch).predict(batch)
    assert same_partition(model.predict(X), truth)
