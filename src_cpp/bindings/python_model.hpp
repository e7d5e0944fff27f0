// A structured model written in Python.
#pragma once

#include <cmath>
#include <numeric>

#include "bindings/bindings.hpp"
#include "statblitz/structured/model.hpp"

namespace statblitz::bindings {

/// Calls the methods of a `PythonProblem`. Learners run it on one thread.
class PythonModel : public structured::Model {
public:
    PythonModel(py::object problem, Index n_samples, Index n_weights)
        : problem_(std::move(problem)), n_samples_(n_samples), n_weights_(n_weights) {}

    Index n_samples() const override { return n_samples_; }
    Index n_weights() const override { return n_weights_; }

    structured::Candidate decode(Index sample, structured::ScaledWeights weights, double loss_scale,
                                 Context&) const override {
        std::vector<double> copy(weights.values, weights.values + n_weights_);
        for (double& value : copy) value *= weights.factor;
        py::gil_scoped_acquire lock;
        const auto [loss, difference] =
            unpack(problem_.attr("decode")(sample, to_numpy(std::move(copy)), loss_scale));
        structured::Candidate candidate{{}, loss};
        for (Index j = 0; j < n_weights_; ++j) {
            if (difference.data()[j] != 0) candidate.difference.push_back({j, difference.data()[j]});
        }
        return candidate;
    }

    std::vector<Index> support(Index) const override {
        std::vector<Index> all(n_weights_);
        std::iota(all.begin(), all.end(), 0);
        return all;
    }

    optim::SmoothFunction log_loss(std::span<const Index> free, Context&) const override {
        require(length(free) == n_weights_, "every weight of a Python model is free");
        return [this](std::span<const double> point, std::span<double> gradient) {
            py::gil_scoped_acquire lock;
            const auto [loss, slope] =
                unpack(problem_.attr("log_loss")(to_numpy(std::vector(point.begin(), point.end()))));
            std::ranges::copy(view(slope), gradient.begin());
            return loss;
        };
    }

private:
    std::pair<double, Array<double>> unpack(const py::object& answer) const {
        auto pair = answer.cast<std::pair<double, Array<double>>>();
        require(pair.second.size() == n_weights_, "the model's joint features changed their length");
        return pair;
    }

    py::object problem_;
    Index n_samples_, n_weights_;
};

}  // namespace statblitz::bindings
