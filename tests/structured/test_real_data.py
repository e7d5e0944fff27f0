import pytest

from asv_bench.benchmarks.workloads import structured as workloads
from statblitz.structured import CRF, ChainCRF, MulticlassModel, StructuredSVM, chunk_f1
from tests.shared_data import shared_path


@pytest.mark.long
def test_conll_chunking():
    shared_path("data/sequence/conll2000_train.txt.gz")
    X, y = workloads.conll("test")
    assert chunk_f1(y, ChainCRF(tol=1e-2).fit(*workloads.conll("train")).predict(X)) >= 0.93


def test_chains_beat_independent_letters():
    shared_path("data/sequence/ocr_letters.csv.gz")
    X, y, X_test, y_test = workloads.letters()
    flat = [[item for word in words for item in word] for words in (X, y, X_test, y_test)]
    assert CRF(MulticlassModel()).fit(*flat[:2]).score(*flat[2:]) < 0.74
    for learner in (ChainCRF(), StructuredSVM(C=0.1, tol=0.01, random_state=0)):
        assert learner.fit(X, y).score(X_test, y_test) >= 0.78
