import gzip

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from statblitz import graphical
from statblitz.graphical import BayesianNetwork, JunctionTree
from tests.graphical.sample_files import BIF, LAWN, SAMPLES, XML
from tests.oracles import graphical as oracle
from tests.shared_data import read_reference, shared_path

SAVED_AS = {
    "plain": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
}


@pytest.mark.parametrize("kind", ["bif", "net", "xml", "uai"])
@pytest.mark.parametrize("form", SAVED_AS)
def test_each_format_gives_the_same_network(read, kind, form):
    network = read(kind, SAVED_AS[form](SAMPLES[kind].replace("rain", "pluie-été").replace("wet", "mouillé")))
    assert_allclose(oracle.weights(network), LAWN)
    assert kind == "uai" or network.states == {
        "pluie-été": ("yes", "no"),
        "grass": ("mouillé", "damp", "dry"),
    }


@pytest.mark.parametrize(
    "text",
    [
        BIF.replace(
            "(no) 0.1, 0.2, 0.7;\n  (yes) 0.6, 0.3, 0.1;", "table .6 .1 /* dry */ .3 .2 1E-1 0.7; // end"
        ),
        BIF.replace("(no) ", 'property weight = 5" {wide}\n default '),
        BIF[BIF.index("probability") :] + BIF[: BIF.index("probability")],
        BIF.replace("yes", "(a lot) >=7.5").replace("no", "Asy/Patch[1]"),
        BIF.replace("0.2, 0.8", "0.20001, 0.80004"),
        BIF.replace("\n", "\r").replace("probability", "// a comment\rPROBABILITY"),
    ],
)
def test_bif_dialects(read, text):
    assert_allclose(oracle.weights(read("bif", text)), LAWN)


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("index", range(12))
def test_real_dialects_give_their_reference_marginals(read, index, form):
    case = read_reference("bn_dialects")["cases"][index]
    path = shared_path(f"data/{case['data']}")
    text = SAVED_AS[form](path.read_text())
    if "priors" not in case:
        with pytest.raises(ValueError, match=r"line \d+: the table of 'N\d+' has no row for"):
            read("bif", text)
        return
    network = read(path.suffix[1:], text)
    assert (len(network.variables), sum(map(len, network.parents.values()))) == (case["nodes"], case["arcs"])
    marginals = JunctionTree(network).marginals()
    for variable, expected in case["priors"].items():
        assert marginals[variable] == pytest.approx(expected, abs=1e-6)


def test_the_old_xml_form_has_the_child_slowest(read):
    old = (
        XML.replace("<?xml version", "<?XML VERSION")
        .replace("DEFINITION", "PROBABILITY")
        .replace("OUTCOME", "VALUE")
    )
    assert_allclose(oracle.weights(read("xml", old.replace("0.3 0.1 0.1 0.2", "0.1 0.3 0.2 0.1"))), LAWN)


@pytest.mark.parametrize(
    ("kind", "old", "new", "message"),
    [
        ("bif", "  (yes) 0.6, 0.3, 0.1;\n", "", r"line 8: .*no row for \(yes\)"),
        ("bif", "0.6, 0.3", "0.6, 0.7", "line 10: .*sums to 1.4"),
        ("bif", "(yes)", "(no)", "line 10: .*second row"),
        ("bif", "(yes)", "(maybe)", "line 10: .*no state 'maybe'"),
        ("bif", "0.2, 0.8", "0,2 0,8", "line 7: expected 2 probabilities"),
        ("bif", "0.2, 0.8", "1.2, -0.2", "line 7: expected a non-negative number"),
        ("bif", "| rain", "| snow", "line 8: .*'snow' is not declared"),
        ("bif", "[ 3 ]", "[ 4 ]", "line 5: expected 4 state"),
        ("bif", "( rain ) { table", "( rain | grass ) { default", "line [78]: .*cycle"),
        ("bif", "probability ( rain ) { table 0.2, 0.8; }", "", "line 3: .*'rain' has no table"),
        ("net", "(1 2 7)", "(0 0 0)", "line 6: .*sums to 0"),
        ("net", "node rain", "continuous node rain", "line 2: only discrete"),
        ("net", "data = (20 80);", "", "line 4: .*no data"),
        ("xml", "0.2 0.8", "0.2 nan", "line 5: expected a non-negative number"),
        ("xml", "</NETWORK>", "", "line 8: not well-formed"),
        ("xml", "<BIF", '<!DOCTYPE BIF [<!ENTITY a "b">]><BIF', "line 2: entity"),
        ("uai", "\n6\n", "\n5\n", "line 9: expected the size of a table"),
        ("uai", "0.7\n", "0.7\n1\n", "line 12: expected the end of the file"),
        ("uai", "BAYES\n2", "BAYES\n999999999999", "line 2: expected the number of variables"),
        ("uai", "2 3\n", "2 40000000\n", "line 6: .*80,000,002 entries"),
        ("evid", "2\n", "3\n", "line 3: expected one set"),
    ],
)
def test_faults_are_reported_with_their_line(read, kind, old, new, message):
    with pytest.raises(ValueError, match=message):
        read(kind, SAMPLES[kind].replace(old, new, 1))


def test_another_encoding_is_reported_with_its_line(tmp_path):
    (tmp_path / "a.bif").write_bytes(BIF.replace("wet", "mouillé").encode("latin-1"))
    with pytest.raises(ValueError, match="line 5: the text is not UTF-8"):
        graphical.read_bif(tmp_path / "a.bif")


def test_a_default_row_cannot_declare_a_huge_table(read):
    text = "".join(f"variable v{i} {{ type discrete [3] {{a, b, c}}; }}\n" for i in range(30))
    with pytest.raises(ValueError, match=r"line 31: .*the limit is"):
        read(
            "bif",
            text + f"probability (v0 | {', '.join(f'v{i}' for i in range(1, 30))}) {{ default 1 0 0; }}",
        )


def test_both_forms_of_evidence_are_read(read):
    assert read("evid", "2 0 1 1 2") == read("evid", "1\n2 0 1 1 2") == {0: 1, 1: 2}
    assert read("evid", "0") == read("evid", "1\n0") == {}


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_bif_keeps_every_digit_and_any_name(tmp_path, suffix):
    numbered = oracle.random_network(1)
    names = ["plain", 'say "hi"', "a, b; (c)", "back\\slash\\", "é // no comment", "", "two\nlines"]
    network = BayesianNetwork(
        {
            names[v]: names[-len(states) :] if v % 2 else names[1 : 1 + len(states)]
            for v, states in numbered.states.items()
        },
        {names[v]: [names[u] for u in parents] for v, parents in numbered.parents.items()},
        {names[v]: table for v, table in numbered.tables.items()},
    )
    graphical.write_bif(network, tmp_path / f"a.bif{suffix}")
    again = graphical.read_bif(tmp_path / f"a.bif{suffix}")
    assert (again.states, again.parents) == (network.states, network.parents)
    assert_array_equal(oracle.weights(again), oracle.weights(network))


@pytest.mark.parametrize("model", [oracle.random_network(1), oracle.random_field(1, zeros=0.02)])
def test_uai_keeps_the_model_and_its_kind(tmp_path, model):
    graphical.write_uai(model, tmp_path / "a.uai.gz")
    again = graphical.read_uai(tmp_path / "a.uai.gz")
    assert type(again) is type(model)
    assert_allclose(oracle.weights(again), oracle.weights(model), rtol=1e-14)


def test_what_a_format_cannot_hold_is_refused_and_spares_the_file(tmp_path):
    path = tmp_path / "kept"
    path.write_text("old")
    with pytest.raises(ValueError, match="708"):
        graphical.write_uai(graphical.IsingModel([1000], [], 0), path)
    with pytest.raises(ValueError, match="differ as text"):
        graphical.write_bif(BayesianNetwork({"a": [1, "1"]}, {}, {"a": [1, 0]}), path)
    assert path.read_text() == "old"


def test_a_cut_gzip_file_is_named(tmp_path):
    (tmp_path / "a.bif.gz").write_bytes(gzip.compress(BIF.encode())[:-9])
    with pytest.raises(ValueError, match="not a whole gzip file"):
        graphical.read_bif(tmp_path / "a.bif.gz")


def test_shuffled_rows_are_placed_by_labels_with_punctuation(read):
    ages, doses = ("<5", "5-12", ">=7.5", "12+"), ("Asy/Patch", "0.5mg", "a_b.c", "50%")
    risks = np.arange(16).reshape(4, 4) / 16
    rows = [f"({ages[i]}, {doses[j]}) {risk}, {1 - risk};" for (i, j), risk in np.ndenumerate(risks)]
    text = "".join(
        f"variable {name} {{ type discrete [4] {{ {', '.join(states)} }}; }}\n"
        f"probability ({name}) {{ table .1, .2, .3, .4; }}\n"
        for name, states in (("dose", doses), ("age", ages))
    )
    text += "variable ill { type discrete [2] { yes, no }; }\nprobability (ill | age, dose) {\n"
    network = read("bif", text + "\n".join(np.random.default_rng(0).permutation(rows)) + "}")
    assert (network.states["age"], network.states["dose"]) == (ages, doses)
    assert_array_equal(network.tables["ill"][..., 0], risks)


@pytest.mark.parametrize("kind", ["bif", "net", "xml"])
@pytest.mark.parametrize("name", ["Дождь", "下雨", "비", "☔"])
def test_names_may_be_in_any_script(read, kind, name):
    network = read(kind, SAMPLES[kind].replace("rain", name).replace("damp", name))
    assert network.states == {name: ("yes", "no"), "grass": ("wet", name, "dry")}
