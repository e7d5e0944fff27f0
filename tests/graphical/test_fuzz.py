"""Damaged files give a sound model, or an error with its line. ``STATBLITZ_EFFORT`` multiplies the trials."""

import gzip
import random
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from statblitz import graphical
from tests.graphical.sample_files import AGRUM_BAYES, BIF, CLASS, NET, READERS, SAMPLES, UAI, XML
from tests.trials import EFFORT

SEEDS = {
    "bif": [
        BIF,
        BIF.replace("(no) ", 'property a = "b;" ;\n/* c */ default '),
        BIF.replace("yes", '"y\\"s"'),
    ],
    "net": [NET, CLASS, NET.replace('("yes" "no")', '("" ""); state_values = (1 2)')],
    "xml": [
        XML,
        XML.replace('"?>', '" encoding="utf8"?>'),
        XML.replace("DEFINITION", "PROBABILITY").replace("0.3 0.1 0.1 0.2", "0.1 0.3 0.2 0.1"),
    ],
    "uai": [
        UAI,
        AGRUM_BAYES,
        "c\nMARKOV\n2 # nbr Nodes\n2 1\n1\n2 0 1\n2 # {0, 1}\n1 2\n",
        "MARKOV 3 2 1 3 # a comment\n3 0 2 0 2 1 1\n1 7\n6 1 0 2e-300 3 1e300 5\n1 1\n",
    ],
    "evid": [SAMPLES["evid"], "1\n2 0 1 1 2\n"],
}
TOKENS = [
    *(b'" /* */ // \\ \0 \r % # & &#0; &#xD800; <![CDATA[ <!-- <!DOCTYPE \xff \xc3 \xef\xbb\xbf'.split(b" ")),
    *b"0 -1 -0 1e999 1e-999 1e308 5e-324 nan inf 0x10 1_0 1. .5 2147483648 50000000".split(),
    *b"utf_16 shift_jis latin_1 idna hex".split(),
    *(text.encode() for text in ("é", "²", "٣", "\u2028", "\xa0", "9" * 5000, "(" * 3000, "<A>" * 3000)),
]


def mutated(seeds, rng):
    """One to three changes, of bytes, words or lines."""
    content = rng.choice(seeds).encode()
    for _ in range(rng.randint(1, 3)):
        pieces = re.findall(rng.choice([rb"(?s).", rb"[\w.]+|[^\w.]", rb"[^\n]*\n?"]), content) or [b""]
        here, there = rng.randrange(len(pieces)), rng.randrange(len(pieces))
        match rng.randrange(8):
            case 0:
                del pieces[here]
            case 1:
                del pieces[here:]
            case 2:
                pieces[here], pieces[there] = pieces[there], pieces[here]
            case 3:
                pieces.insert(here, pieces[there])
            case 4:
                pieces[here] = pieces[there]
            case 5:
                pieces[here] = rng.randbytes(1)
            case 6:
                pieces[here] = rng.choice(TOKENS)
            case 7:
                pieces.insert(here, rng.choice(TOKENS))
        content = b"".join(pieces)
    return content


def assert_sound(model, path):
    """It is a distribution, and is the same after writing and reading."""
    if isinstance(model, graphical.BayesianNetwork):
        for table in model.tables.values():
            assert_allclose(table.sum(axis=-1), 1, rtol=1e-12)
        graphical.write_bif(model, path)
        again = graphical.read_bif(path)
        assert [tuple(map(str, states)) for states in model.states.values()] == list(again.states.values())
        for (_, ours), (_, theirs) in zip(model.log_factors, again.log_factors, strict=True):
            assert_allclose(ours, theirs)
    elif isinstance(model, graphical.MarkovRandomField):
        assert all((table < np.inf).all() for _, table in model.log_factors)


def unexplained(kind, path, content, explanation):
    path.write_bytes(content)
    try:
        model = READERS[kind](path)
    except ValueError as error:
        return not re.match(re.escape(str(path)) + f"({explanation})", str(error))
    assert_sound(model, path.with_name("written"))
    return False


@pytest.mark.filterwarnings("ignore:.*as pyAgrum writes")
@pytest.mark.parametrize("kind", SEEDS)
def test_cut_and_mutated_files(kind, tmp_path):
    rng, path, whole = random.Random(kind), tmp_path / "model", SAMPLES[kind].encode()
    for seed in SEEDS[kind]:
        assert not unexplained(kind, path, seed.encode(), "nothing")
    files = [whole[:cut] for cut in range(len(whole))]
    files += [mutated(SEEDS[kind], rng) for _ in range(int(500 * EFFORT))]
    assert not [content for content in files if unexplained(kind, path, content, r", line \d+: ")]


@pytest.mark.parametrize("kind", SEEDS)
def test_damaged_gzip_files(kind, tmp_path):
    rng, packed = random.Random(kind), gzip.compress(SAMPLES[kind].encode(), mtime=0)
    for _ in range(int(50 * EFFORT)):
        place = rng.randrange(len(packed))
        content = packed[:place] + rng.randbytes(rng.randrange(2)) + packed[place + rng.choice([0, 1, 999]) :]
        assert not unexplained(kind, tmp_path / "model.gz", content, r", line \d+: | is not a whole gzip")
