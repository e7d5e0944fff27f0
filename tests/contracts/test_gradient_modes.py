"""A call that needs gradients gives the same result whatever mode its caller has put PyTorch in."""

import re

import pytest
import torch

from tests.contracts.entry_points import entry_points
from tests.contracts.test_entry_points import differences, run
from tests.neural.conftest import one_thread_and_seeded_modules  # noqa: F401

NEEDS_GRADIENTS = (
    r"(neural|policy|transfer\.(Few|Proxy)).*\.(fit|learn|evidence|gradient_variance|rank_condition)$"
)
CALLS = [
    entry
    for entries in entry_points().values()
    for entry in entries
    if re.match(rf"{NEEDS_GRADIENTS}|neural\.LossSurface\.|transfer\.compare", entry.path)
]


@pytest.mark.parametrize("entry", CALLS, ids=lambda entry: entry.path)
def test_no_grad_and_inference_mode_change_nothing(entry):
    plain = run(entry)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert not list(differences(run(entry), plain))
            assert not torch.is_grad_enabled()
