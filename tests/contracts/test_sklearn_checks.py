from pathlib import Path

import pytest
import sklearn
from sklearn.utils import estimator_checks, get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.contracts.discovery import SUBJECTS

EXEMPT = {subject.cls: subject.profile.exempt for subject in SUBJECTS}
UNSTEADY = {subject.cls: subject.profile.unsteady for subject in SUBJECTS}


def exemptions(estimator):
    tags = get_tags(estimator).classifier_tags
    if sklearn.__version__ == "1.6.0" and tags and not tags.multi_class:
        reason = "this version makes two classes by the first row's, which differs between its two fits"
        return EXEMPT[type(estimator)] | {"check_sample_weight_equivalence_on_dense_data": reason}
    return EXEMPT[type(estimator)]


@parametrize_with_checks([subject.make() for subject in SUBJECTS], expected_failed_checks=exemptions)
def test_scikit_learn_check(estimator, check):
    if reason := UNSTEADY[type(estimator)].get(getattr(check, "func", check).__name__):
        pytest.skip(f"{type(estimator).__name__}: {reason}")
    check(estimator)


def test_every_exemption_names_a_test_or_a_check():
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    for name in {name for exempt in [*EXEMPT.values(), *UNSTEADY.values()] for name in exempt}:
        assert f"def {name}(" in tests or hasattr(estimator_checks, name)
