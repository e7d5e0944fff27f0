from statblitz.neural import VAE, AdversarialAutoencoder, ConditionalVAE, DenoisingVAE, MultilayerRegressor
from tests.contracts.discovery import Profile

ROW_CHECKS = ("check_methods_sample_order_invariance", "check_methods_subset_invariance")
ROUNDING = dict.fromkeys(ROW_CHECKS, "float32 products round by a row's place in its batch")
DRAWS = dict.fromkeys(ROW_CHECKS, "each row has its own draws")
NETWORK = {
    "test_a_forked_child_can_fit": "PyTorch's OpenMP threads do not survive a fork",
    "test_a_constant_column_changes_nothing": "another column means other starting weights",
}
TINY = {"n_components": 2, "hidden_sizes": (4,), "n_epochs": 2}

PROFILES = {
    VAE: Profile(TINY, NETWORK | DRAWS),
    DenoisingVAE: Profile(TINY, NETWORK | DRAWS),
    AdversarialAutoencoder: Profile(TINY, NETWORK, unsteady=ROUNDING),
    ConditionalVAE: Profile(
        TINY | {"n_epochs": 5, "learning_rate": 0.1, "hidden_sizes": (8,)},
        NETWORK | {"check_classifiers_classes": "-1 marks an unlabelled row"},
        unsteady=ROUNDING,
    ),
    MultilayerRegressor: Profile(
        {"hidden_sizes": (8,), "n_epochs": 10, "learning_rate": 0.05}, NETWORK, unsteady=ROUNDING
    ),
}
