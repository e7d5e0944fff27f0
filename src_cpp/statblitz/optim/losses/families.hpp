// The losses of generalised linear models. Each is defined in the file of its name.
#pragma once

#include "statblitz/optim/loss.hpp"

namespace statblitz::optim {

/// What a loss is fitted to. It must outlive the loss.
struct Observations {
    MatrixView<const double> y;       // a column for each row of X; each loss says what its rows are
    std::span<const double> weights;  // at most 1; empty if all are 1
    std::span<const double> offsets;  // empty, or one for each output and row
    double parameter = 0;             // each loss says what it is
};

using MakeLoss = std::unique_ptr<Loss> (*)(const Observations&);

/// A row of y for each output.
std::unique_ptr<Loss> gaussian(const Observations&);
/// y is the share of successes, and the weights count the trials.
std::unique_ptr<Loss> binomial(const Observations&);
/// y numbers the classes, of which there are `parameter`.
std::unique_ptr<Loss> multinomial(const Observations&);
std::unique_ptr<Loss> poisson(const Observations&);
/// The variance is mean + mean^2 / parameter.
std::unique_ptr<Loss> negative_binomial(const Observations&);
std::unique_ptr<Loss> gamma(const Observations&);
/// The variance is proportional to mean^parameter. The first has a log link.
std::unique_ptr<Loss> tweedie(const Observations&);
std::unique_ptr<Loss> identity_tweedie(const Observations&);
/// It is linear in residuals beyond `parameter`.
std::unique_ptr<Loss> huber(const Observations&);
/// The rows of y are as RiskSets takes them. Ties are Efron's if `parameter` is 1, and otherwise Breslow's.
std::unique_ptr<Loss> cox(const Observations&);

}  // namespace statblitz::optim
