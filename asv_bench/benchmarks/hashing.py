import itertools

import pyarrow as pa
from pyarrow import csv

from statblitz import hashing

from .workloads import hashing as workloads


class Strings:
    params = (200_000, 2_000_000)
    param_names = ("rows",)
    timeout = 300

    def setup(self, rows):
        self.samples = workloads.token_lists() * (rows // 200_000)

    def time_transform(self, rows):
        hashing.FeatureHasher(input_type="string").transform(self.samples)

    def peakmem_transform(self, rows):
        hashing.FeatureHasher(input_type="string").transform(self.samples)


class Stream:
    """One pass over a CSV file. The peak memory should not depend on its length."""

    params = (300_000, 3_000_000)
    param_names = ("rows",)
    timeout = 300

    def setup_cache(self):
        table = pa.table(workloads.click_log())
        for rows in self.params:
            csv.write_csv(pa.concat_tables([table] * (rows // len(table))), f"{rows}.csv")

    def fit(self, rows):
        hashing.HashedLogisticRegression(2**22, interactions="all").fit(csv.open_csv(f"{rows}.csv"), "click")

    def time_fit(self, rows):
        self.fit(rows)

    def peakmem_fit(self, rows):
        self.fit(rows)


class Schemes:
    params = ("murmur3", "fnv1a", "cantor", "dictionary")
    param_names = ("hash",)

    def setup(self, hash):
        self.log = pa.table(workloads.click_log(n_rows=20_000))
        self.model = self.fit(hash)

    def fit(self, hash, **params):
        return hashing.HashedLogisticRegression(interactions="all", hash=hash, random_state=0, **params).fit(
            self.log, "click"
        )

    def time_adagrad(self, hash):
        self.fit(hash)

    def time_ftrl(self, hash):
        self.fit(hash, solver="ftrl")

    def time_dual(self, hash):
        self.fit(hash, solver="dual", C=0.01)

    def time_predict(self, hash):
        self.model.predict_proba(self.log)


class Terms:
    def setup(self):
        self.log = pa.table(workloads.click_log(n_rows=20_000))
        self.model = hashing.HashedLogisticRegression(random_state=0).fit(self.log, "click")

    def time_largest_weights(self):
        self.model.largest_weights(self.log)


class Text:
    params = (30_000, 300_000)
    param_names = ("documents",)
    timeout = 300

    def setup(self, documents):
        self.table = pa.concat_tables([pa.table(workloads.documents())] * (documents // 30_000))
        self.counts = hashing.HashingVectorizer(n_features=2**18).transform(self.table["text"][:30_000])

    def time_words_and_pairs(self, documents):
        hashing.HashingVectorizer(ngram_range=(1, 2)).transform(self.table["text"])

    def peakmem_words_and_pairs(self, documents):
        self.time_words_and_pairs(documents)

    def time_idf_of_a_stream(self, documents):
        vectorizer = hashing.HashingVectorizer(use_idf=True)
        for batch in self.table.to_batches():
            vectorizer.partial_fit(batch["text"])

    def time_twenty_classes(self, documents):
        hashing.HashedLogisticRegression(2**18, text_features=["text"]).fit(
            self.table.to_reader(2000), "topic"
        )

    def peakmem_twenty_classes(self, documents):
        self.time_twenty_classes(documents)

    def time_twenty_classes_from_matrices(self, documents):
        batch = self.counts, self.table["topic"][:30_000].to_numpy()
        hashing.HashedLogisticRegression(2**18).fit(itertools.repeat(batch, documents // 30_000))


class OneDocument:
    """Time and memory should grow in proportion to its length."""

    params = ((10, 100), ("word", "char_wb"))
    param_names = ("megabytes", "analyzer")
    timeout = 300

    def setup(self, megabytes, analyzer):
        text = " ".join(workloads.documents(n_rows=2000)["text"])[: 10**6]
        self.documents = [text * megabytes]

    def time_transform(self, megabytes, analyzer):
        hashing.HashingVectorizer(analyzer=analyzer, ngram_range=(2, 2)).transform(self.documents)

    def peakmem_transform(self, megabytes, analyzer):
        self.time_transform(megabytes, analyzer)
