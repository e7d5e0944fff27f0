import numpy as np
import pytest

from statblitz.structured import (
    CRF,
    ChainModel,
    MulticlassModel,
    chunk_f1,
    margin_complexity,
    margin_loss,
    token_accuracy,
)
from tests.oracles.structured import MODELS, Enumerated, draw_problem


@pytest.mark.parametrize(
    ("truth", "prediction", "f1"),
    [
        ("B-A I-A O B-B", "I-A I-A O I-B", 1),
        ("B-A I-A B-A", "B-A I-A I-A", 0),
        ("B-A I-B I-B", "B-A B-B I-B", 1),
        ("B-A B-B O", "B-A B-A B-A", 0.4),
        ("B-A E-A S-A I-A", "B-A I-A B-A B-A", 1),
        ("B I O B", "B I O O", 2 / 3),
        ("O O", "O O", 0),
    ],
)
def test_chunk_f1(truth, prediction, f1):
    assert chunk_f1([truth.split(), []], [prediction.split(), []]) == pytest.approx(f1)


def test_chunks_end_with_their_sentence():
    assert chunk_f1([["B-A"], ["I-A"]], [["B-A"], ["O"]]) == pytest.approx(2 / 3)


def test_metrics_refuse_bad_input():
    with pytest.raises(ValueError, match=r"y_true\[1\] has 1 labels"):
        token_accuracy([[0], [1]], [[0], [1, 1]])
    with pytest.raises(ValueError, match="no tokens"):
        token_accuracy([[]], [[]])
    with pytest.raises(ValueError, match=r"y_pred\[0\] has the tag 'NOUN'"):
        chunk_f1([["O"]], [["NOUN"]])


@pytest.mark.parametrize("name", MODELS)
def test_margin_loss_against_its_definition(name):
    model, oracle = MODELS[name], Enumerated(MODELS[name])
    X, y, _ = draw_problem(model, n_samples=15)
    crf = CRF(model).fit(X, y)
    for gamma in (0, 0.1, 0.4, 1, 100):
        worst = []
        for x, truth in zip(X, y, strict=True):
            scores, errors = (
                oracle.table(x) @ crf.coef_,
                np.array([np.not_equal(truth, z).sum() for z in oracle.outputs(x)]),
            )
            worst.append(
                errors[scores + gamma * errors >= np.max(scores - gamma * errors)].max() / np.size(truth)
            )
        exact = isinstance(model, ChainModel | MulticlassModel) or gamma in (0, 100)
        assert -1e-12 <= margin_loss(crf, X, y, gamma) - np.mean(worst) <= (1e-12 if exact else 0.1)


def test_margin_complexity():
    settings = {
        "weight_norm": 3,
        "edge_norm": 2,
        "n_samples": 100,
        "n_nodes": 5,
        "max_degree": 4,
        "n_labels": 7,
    }
    expected = np.sqrt((48**2 * np.log(100 * 5 * 4 * 7) + np.log(10)) / 100)
    assert margin_complexity(**settings, gamma=0.5, delta=0.1) == pytest.approx(expected)
    with pytest.raises(ValueError, match="gamma"):
        margin_complexity(**settings, gamma=0)


@pytest.mark.parametrize("metric", [token_accuracy, chunk_f1])
def test_a_bare_string_is_not_read_as_its_letters(metric):
    with pytest.raises(ValueError, match=r"has 2 labels, but y_pred\[1\] has 1"):
        metric([["O"], ["O", "O"]], [["O"], "OO"])
