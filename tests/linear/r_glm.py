"""Writes r_glm.json, R's answers on simulated data: ``python -m tests.linear.r_glm``.

It needs Rscript with glmnet, survival, MASS and jsonlite.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tests.oracles.glm import sample

ANSWERS = Path(__file__).with_suffix(".json")
ALPHAS = [0.1, 0.03, 0.01]
FOLDS = np.arange(120) % 4


def intervals():
    """Survival data with late entries and three strata."""
    X, y, weights, offset = sample("cox")
    rng = np.random.default_rng(1)
    starts = np.floor(y[:, 0] * rng.random(len(y))) * (rng.random(len(y)) < 0.5)
    return X, np.column_stack([starts, y]), weights, offset, rng.integers(3, size=len(y))


_SCRIPT = """
suppressMessages({library(glmnet); library(survival); library(MASS); library(jsonlite)})
given <- fromJSON(commandArgs(TRUE)[1]); out <- list()
exact <- list(epsilon = 1e-14, maxit = 200); tight <- list(thresh = 1e-20, maxit = 1e7)
path <- function(d, y, family, ...) {
  fit <- glmnet(d$X, y, family, d$w, d$o, lambda = given$alphas, control = tight, ...)
  list(coefs = if (is.list(fit$beta)) unname(lapply(fit$beta, as.matrix)) else as.matrix(fit$beta),
       explained = fit$dev.ratio)
}
for (family in c("binomial", "poisson", "multinomial")) {
  d <- given[[family]]
  out[[family]] <- path(d, d$y, family, alpha = 0.7)
  out[[paste0(family, "_top")]] <- glmnet(d$X, d$y, family, d$w)$lambda[1]
}
d <- given$multinomial; out$grouped <- path(d, d$y, "multinomial", type.multinomial = "grouped")
d <- given$poisson
out$limits <- path(d, d$y, "poisson", lower.limits = -0.1, upper.limits = 0.15,
                   penalty.factor = c(0, 2, 1, 1, 1, 1, 0.5, 1.5))
out$cv <- cv.glmnet(d$X, d$y, offset = d$o, family = "poisson", lambda = given$alphas,
                    foldid = given$folds + 1, control = tight)$cvm
relaxed <- glmnet(d$X, d$y, "poisson", lambda = c(0.6, 0.2), control = tight, relax = TRUE)
out$relaxed <- as.matrix(coef(relaxed, gamma = 0.25))
for (family in c("binomial", "poisson", "gamma")) {
  d <- given[[family]]
  link <- if (family == "gamma") Gamma("log") else family
  fit <- glm(d$y ~ d$X + offset(d$o), link, weights = d$w, control = exact)
  out[[paste0("glm_", family)]] <- list(coefs = coef(fit), explained = 1 - fit$deviance / fit$null.deviance)
}
d <- given$negative_binomial
fit <- glm.nb(d$y ~ d$X + offset(d$o), weights = d$w, control = glm.control(1e-12, 200))
out$nb <- list(coefs = coef(fit), theta = fit$theta)
d <- given$huber; fit <- rlm(d$y ~ d$X, maxit = 500, acc = 1e-13)
out$rlm <- list(coefs = coef(fit), delta = 1.345 * fit$s)
d <- given$intervals
frame <- data.frame(d$X, s = d$s); y <- Surv(d$y[, 1], d$y[, 2], d$y[, 3])
for (ties in c("efron", "breslow")) {
  fit <- coxph(y ~ X1 + X2 + X3 + X4 + X5 + X6 + X7 + X8 + strata(s), frame, weights = d$w, ties = ties,
               control = coxph.control(eps = 1e-12, toler.chol = 1e-14))
  curves <- summary(survfit(fit, frame[1:3, ]), times = c(2, 5.5, 9), extend = TRUE)$surv
  out[[ties]] <- list(coefs = coef(fit), curves = curves, concordance = concordance(fit)$concordance)
}
d <- given$cox; y <- Surv(d$y[, 1], d$y[, 2])
out$cox <- path(d, y, "cox", alpha = 0.7, cox.ties = "breslow")
out$versions <- sapply(c("glmnet", "survival", "MASS"), function(p) paste(p, packageVersion(p)))
cat(toJSON(out, digits = 10, auto_unbox = TRUE))
"""


def main():
    data = {
        name: sample(name)
        for name in ("binomial", "poisson", "multinomial", "gamma", "negative_binomial", "huber", "cox")
    }
    data["intervals"] = intervals()
    given = {name: dict(zip("Xywos", parts, strict=False)) for name, parts in data.items()}
    with tempfile.TemporaryDirectory() as folder:
        script, path = Path(folder, "script.R"), Path(folder, "given.json")
        script.write_text(_SCRIPT)
        path.write_text(json.dumps(given | {"alphas": ALPHAS, "folds": FOLDS}, default=np.ndarray.tolist))
        answers = json.loads(subprocess.check_output(["Rscript", script, path]))
    ANSWERS.write_text("{\n" + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in answers.items()) + "\n}\n")


if __name__ == "__main__":
    main()
