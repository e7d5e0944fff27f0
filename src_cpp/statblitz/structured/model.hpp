// What a learner asks of a model. The score of an output y for an input x is w'phi(x, y).
//
// Learners see only a decoding step that returns a sparse difference of joint features, and a log loss. The
// built-in models share PartModel. A Python model is one more Model, in bindings/python_model.hpp.
#pragma once

#include "statblitz/optim/lbfgs.hpp"

namespace statblitz::structured {

struct Entry {
    Index index;
    double value;
};

/// An output y, as seen from the truth.
struct Candidate {
    std::vector<Entry> difference;  // phi(x, truth) - phi(x, y); indices may repeat
    double loss = 0;

    /// By how much the truth outscores y.
    double margin(const double* weights) const {
        double total = 0;
        for (const auto [index, value] : difference) total += weights[index] * value;
        return total;
    }
    void add_to(double* weights, double factor) const {
        for (const auto [index, value] : difference) weights[index] += factor * value;
    }
};

/// The weights factor * values, which a learner can shrink in constant time.
struct ScaledWeights {
    const double* values;
    double factor = 1;
};

/// A model with its samples. Several threads may call it at once.
class Model {
public:
    virtual ~Model() = default;

    virtual Index n_samples() const = 0;
    virtual Index n_weights() const = 0;

    /// The output with the greatest score + loss_scale * loss.
    virtual Candidate decode(Index sample, ScaledWeights weights, double loss_scale,
                             Context& context) const = 0;

    /// The weights on which a sample's scores depend, each once.
    virtual std::vector<Index> support(Index sample) const = 0;

    /// The summed log loss as a function of the weights in `free`, an increasing list. The others are 0.
    virtual optim::SmoothFunction log_loss(std::span<const Index> free, Context& context) const = 0;
};

/// Sums sparse vectors in time proportional to their entries.
class Accumulator {
public:
    explicit Accumulator(Index n_weights) : sums_(n_weights) {}

    /// Merges repeated indices and drops zeros.
    void merge(Candidate& candidate) {
        candidate.add_to(sums_.data(), 1);
        for (Entry& entry : candidate.difference) entry.value = take(entry.index);
        std::erase_if(candidate.difference, [](Entry entry) { return entry.value == 0; });
    }

    /// Between the joint features of two outputs.
    double squared_distance(const Candidate& a, const Candidate& b) {
        a.add_to(sums_.data(), 1);
        b.add_to(sums_.data(), -1);
        double total = 0;
        for (const Candidate* candidate : {&a, &b}) {
            for (const Entry& entry : candidate->difference) {
                const double value = take(entry.index);
                total += value * value;
            }
        }
        return total;
    }

private:
    double take(Index index) {
        const double value = sums_[index];
        sums_[index] = 0;
        return value;
    }

    std::vector<double> sums_;
};

}  // namespace statblitz::structured
