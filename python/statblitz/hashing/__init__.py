"""Feature hashing of tables and text, and linear models over pair interactions that are never stored."""

from statblitz._storage import publish
from statblitz.hashing._collisions import CollisionReport, collision_report
from statblitz.hashing._functions import cantor_pair, fnv1a, murmur3_32
from statblitz.hashing._hasher import FeatureHasher
from statblitz.hashing._largest import LargestWeights
from statblitz.hashing._logistic import HashedLogisticRegression
from statblitz.hashing._regression import HashedLinearRegression
from statblitz.hashing._vectorizer import HashingVectorizer

__all__ = [
    "CollisionReport",
    "FeatureHasher",
    "HashedLinearRegression",
    "HashedLogisticRegression",
    "HashingVectorizer",
    "LargestWeights",
    "cantor_pair",
    "collision_report",
    "fnv1a",
    "murmur3_32",
]
publish(__name__)
