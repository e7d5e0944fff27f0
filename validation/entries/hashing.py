"""The simulation error of a collision report. Signed hashing has no bias."""

import numpy as np

from statblitz.hashing import collision_report
from validation.entry import coverage


@coverage("collision_report", 40)
def signed_bias(trial):
    report = collision_report(trial.data.X, [8, 2**10], random_state=trial.rng)
    return np.abs(report.signed_bias) <= 1.96 * report.signed_stderr + 1e-12 * abs(report.mean_product)
