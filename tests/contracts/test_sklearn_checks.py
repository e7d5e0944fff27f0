import sklearn
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.contracts.discovery import SUBJECTS

EXEMPT = {subject.cls: subject.profile.exempt for subject in SUBJECTS}


def exemptions(estimator):
    tags = get_tags(estimator).classifier_tags
    if sklearn.__version__ == "1.6.0" and tags and not tags.multi_class:
        reason = "this version makes two classes by the first row's, which differs between its two fits"
        return EXEMPT[type(estimator)] | {"check_sample_weight_equivalence_on_dense_data": reason}
    return EXEMPT[type(estimator)]


@parametrize_with_checks([subject.make() for subject in SUBJECTS], expected_failed_checks=exemptions)
def test_scikit_learn_check(estimator, check):
    check(estimator)
