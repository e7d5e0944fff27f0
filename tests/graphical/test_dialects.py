"""Files as other programs write them, and files that would take too much memory."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from statblitz.graphical import BayesianNetwork, JunctionTree, _xmlbif
from tests.graphical.sample_files import AGRUM_BAYES, BIF, CLASS, LAWN, NET, READERS, UAI, XML
from tests.oracles import graphical as oracle

RISKS = np.add.outer([0, 0.5], [0, 0.1, 0.2])


@pytest.mark.parametrize("comment", ["c\n", "c 3 states\n", "created 2016\n", "  c indented\n", "# 1 2\n"])
def test_uai_comments_may_precede_any_line(read, comment):
    assert_allclose(oracle.weights(read("uai", comment + UAI.replace("\n", "\n" + comment))), LAWN)
    assert read("evid", f"{comment}1\n{comment}0 1\n") == {0: 1}


@pytest.mark.parametrize(
    ("text", "total"),
    [
        (UAI.replace("0.1 0.2 0.7", "0 0 0"), 0.2),
        (UAI.replace("0.1 0.2 0.7", "0 0 0").replace("0.6", "0"), 0.08),
        ("BAYES 2  2 1  2  1 0  2 0 1  2 0.2 0.8  2 0.6 0.1", 0.2),
    ],
)
def test_a_network_with_evidence_in_its_tables_is_their_product(read, text, total):
    model = read("uai", text)
    assert not isinstance(model, BayesianNetwork)
    assert_allclose(JunctionTree(model).log_partition(), np.log(total))


@pytest.mark.parametrize(("new", "total"), [("0.1 0.2 0.07", "0.37"), ("0 0 0", "1.4")])
def test_a_mistyped_row_is_not_taken_for_evidence(read, new, total):
    with pytest.raises(ValueError, match=f"line 9: .* sums to {total}"):
        read("uai", UAI.replace("0.1 0.2 0.7", new).replace("0.6", "1" if total == "1.4" else "0.6"))


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_pyagrums_network_has_the_first_parent_fastest(read, tmp_path, ending):
    with pytest.warns(UserWarning, match="first parent fastest"):
        assert_allclose(read("uai", AGRUM_BAYES.replace("\n", ending)).tables[2][..., 1], RISKS)
    path = tmp_path / "model.uai"
    assert_allclose(READERS["uai"](path, dialect="agrum").tables[2][..., 1], RISKS)
    assert_allclose(READERS["uai"](path, dialect="standard").tables[2][..., 1], RISKS.T.reshape(2, 3))


@pytest.mark.parametrize(("old", "new"), [(" \n", "\n"), ("   # ", "\t#")])
def test_a_file_that_only_resembles_pyagrums_needs_its_dialect(read, old, new):
    with pytest.raises(ValueError, match=r"line 7: .*dialect="):
        read("uai", AGRUM_BAYES.replace(old, new))


@pytest.mark.filterwarnings("error")
def test_other_comments_and_single_parents_need_no_dialect(read):
    described = read("uai", AGRUM_BAYES.replace("   # c", " # P(c | a, b)"))
    assert_allclose(described.tables[2][..., 1], RISKS.T.reshape(2, 3))
    named = UAI.replace("\n1 0\n2 0 1\n", "\n1 0   # rain\n2 0 1   # grass\n")
    assert_allclose(oracle.weights(read("uai", named)), LAWN)


def test_pyagrums_field_has_its_order_in_a_comment(read):
    head = "MARKOV\n3 # nbr Nodes\n2 3 4 \n1 # nbr Factors \n3 1 2 0 \n\n24"
    values = " ".join(map(str, range(24)))
    expected = np.add.outer(np.add.outer(4 * np.arange(2), 8 * np.arange(3)), np.arange(4))
    assert_allclose(oracle.weights(read("uai", f"{head} # {{2, 0, 1}}\n{values}")), expected)
    with pytest.raises(ValueError, match=r"line 7: .*pyAgrum gives the order"):
        read("uai", f"{head}\n{values}")


def test_what_pyagrum_writes_is_the_model_that_it_holds(tmp_path):
    gum = pytest.importorskip("pyagrum")
    gum.initRandom(1)
    network = gum.fastBN("d[2];a[3]->c[2]<-b[4];d->c->e[3]<-a")
    field = gum.fastMRF("c[2]--a[3]--b[4];d[2]--b;e[3]--d--c")
    gum.saveMRF(field, str(tmp_path / "field.uai"))
    gum.saveBN(network, str(tmp_path / "network.uai"))
    with pytest.warns(UserWarning, match="pyAgrum"):
        models = [READERS["uai"](tmp_path / name) for name in ("network.uai", "field.uai")]
    peers = gum.LazyPropagation(network), gum.ShaferShenoyMRFInference(field)
    for model, peer in zip(models, peers, strict=True):
        for variable, shares in JunctionTree(model).marginals().items():
            assert_allclose(list(shares.values()), peer.posterior(variable).tolist(), atol=1e-5)


def test_a_net_file_may_be_one_class(read):
    assert_allclose(oracle.weights(read("net", CLASS)), LAWN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLASS + CLASS, "line 12: .*second class"),
        (CLASS.replace("node rain", "instance i : other (); node rain"), "line 3: .*not 'instance'"),
        (CLASS.replace("} % lawn", ""), "line 10: .*the end of the file"),
    ],
)
def test_a_class_that_is_no_plain_network_is_refused(read, text, message):
    with pytest.raises(ValueError, match=message):
        read("net", text)


def test_foreign_elements_of_xml_are_passed_over_with_all_that_they_hold(read):
    foreign = "<x><VARIABLE><NAME>z</NAME></VARIABLE><OUTCOME>z</OUTCOME></x>"
    assert_allclose(oracle.weights(read("xml", XML.replace("</NAME>", "</NAME>" + foreign))), LAWN)


@pytest.mark.parametrize(
    ("kind", "text", "old", "piece", "count", "message"),
    [
        ("xml", XML, "<NAME>lawn", "<a/>", 50_000, "2,000 elements are not XMLBIF"),
        ("xml", XML, "<NAME>lawn", "<a>", 50_000, "deeper than the limit of 32"),
        ("xml", XML, "<OUTCOME>yes", "<VALUE/>", 50_000, "limit of 5,000 elements"),
        ("xml", XML, "<GIVEN>", "<GIVEN/>", 50_000, "at most 32 variables"),
        ("xml", XML, 'VERSION="0.3"', 'a="" ', 800_000, "longer than the limit of 1 MiB"),
        ("xml", XML, "0.2 0.8", "0.0 ", 15_000, "expected 2 probabilities"),
        ("bif", BIF.replace("yes, no", "yes no"), "yes no", "ab ", 15_000, "expected 2 state"),
        ("bif", BIF, "rain ) {\n  (no)", "ab ", 50_000, "at most 32 variables"),
        ("net", NET, "rain) {\n", "ab ", 50_000, "at most 32 variables"),
    ],
    ids=lambda value: value if len(str(value)) < 40 else "",
)
def test_a_bloated_file_is_refused_in_little_memory(
    read, monkeypatch, kind, text, old, piece, count, message
):
    monkeypatch.setattr(_xmlbif, "MAX_ELEMENTS", 5000)
    monkeypatch.setattr(_xmlbif, "MAX_FOREIGN_ELEMENTS", 2000)
    monkeypatch.setattr("statblitz.graphical._files.MAX_FILE_BYTES", len(piece) * count + 1000)
    text = text.replace(old, piece * count + old, 1)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            read(kind, text)
        assert tracemalloc.get_traced_memory()[1] < 12 * len(text)
    finally:
        tracemalloc.stop()
