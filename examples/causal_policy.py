"""Which pupils should get a small class, or an aide? From the file of Project STAR to a rule.

Tennessee assigned pupils at random, within each school, to a small class, a regular one, or a regular one
with an aide. Pass the table STAR of the R package AER (Stock and Watson 2007) as a CSV file. Without it, a
simulated experiment is used. The costs are made up, in points of the test.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from statblitz.causal import CausalForest, PolicyTree

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("path", nargs="?", help="the CSV file")
parser.add_argument("--quick", action="store_true", help="use few trees")
arguments = parser.parse_args()

if arguments.path:
    table = pd.read_csv(arguments.path).dropna(subset=["stark", "readk", "mathk"])
    table["score"] = table.readk + table.mathk
else:
    print("Simulated data: small classes help inner-city pupils most.")
    rng = np.random.default_rng(0)
    levels = {"gender": ["female", "male"], "ethnicity": ["afam", "cauc"], "lunchk": ["free", "non-free"]}
    levels |= {"schoolidk": range(79), "stark": ["regular", "regular+aide", "small"]}
    table = pd.DataFrame({name: rng.choice(each, 5800) for name, each in levels.items()})
    table["schoolk"] = np.array(["inner-city", "rural", "suburban"])[table.schoolidk % 3]
    gain = np.where(table.schoolk == "inner-city", 35, 3)
    table["score"] = rng.normal(920, 70, 5800) + gain * (table.stark == "small")

# The lottery was held within schools, so each school's shares of the classes are the known propensities.
chances = pd.get_dummies(table.stark).groupby(table.schoolidk).transform("mean")
complete = (chances > 0).all(axis=1)
table, chances = table[complete], chances[complete]

forest = CausalForest(100 if arguments.quick else 2000, random_state=0).fit(
    table[["gender", "ethnicity", "lunchk", "schoolk"]],
    table.score,
    treatment=table.stark,
    control="regular",
    propensity=chances,
    groups=table.schoolidk,
)
print(forest.ate_.summary(), end="\n\n")

curve = forest.targeting_curve(arm="small", random_state=0)
print("Does the gain from a small class vary in a way that can be learnt? AUTOC:", curve.autoc, end="\n\n")

# The rule may not go by a pupil's gender or ethnicity.
policy = PolicyTree(costs={"small": 12, "regular+aide": 5}, random_state=0)
print(policy.fit(table[["lunchk", "schoolk"]], scores=forest).summary())

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
curve.plot("qini", ax=left)
policy.plot(ax=right)
figure.savefig("causal_policy.png")
