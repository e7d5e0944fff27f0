#include <pybind11/native_enum.h>

#include "bindings/mcmc_functions.hpp"
#include "bindings/named_tuple.hpp"
#include "statblitz/mcmc/driver.hpp"
#include "statblitz/mcmc/ranks.hpp"
#include "statblitz/mcmc/regression.hpp"
#include "statblitz/mcmc/transitions/transitions.hpp"

namespace statblitz::bindings::THIS_FILE {
namespace {

using Doubles = Array<double>;

NamedTuple chain_draws("Draws", "draws", "log_densities", "statistics");
NamedTuple rank_result("RankResult", "rhats", "scores");

/// Reads the attributes of a Python record, and keeps alive what it has made views of.
class Record {
public:
    template <class T = double>
    std::span<const T> vector(const py::handle& owner, const char* name) {
        return owner.attr(name).is_none() ? std::span<const T>() : view(array<T>(owner, name));
    }
    Points matrix(const py::handle& owner, const char* name) {
        return matrix_view(array<double>(owner, name));
    }

private:
    template <class T>
    Array<T> array(const py::handle& owner, const char* name) {
        const Array<T> converted(owner.attr(name));
        held_.append(converted);
        return converted;
    }

    py::list held_;
};

/// From the Model of mcmc/_regression/model.py.
struct Regression {
    explicit Regression(const py::object& given) {
        const auto number = [&](const char* name) { return given.attr(name).cast<double>(); };
        model = {{given.attr("native_family").cast<mcmc::Family>(), record.vector(given, "y"),
                  record.vector(given, "weights"), record.vector(given, "offsets"), number("total_weight"),
                  number("residual_squares")},
                 record.matrix(given, "columns"),
                 record.vector(given, "scales"),
                 record.vector(given, "information"),
                 record.vector(given, "means"),
                 number("has_intercept") != 0,
                 given.attr("native_prior").cast<mcmc::Prior>(),
                 number("df"),
                 number("global_scale"),
                 number("dispersion_scale"),
                 {}};
        for (const py::handle each : given.attr("groupings")) {
            model.groupings.push_back({record.vector<std::int32_t>(each, "levels"),
                                       record.matrix(each, "columns"), record.matrix(each, "information"),
                                       record.vector(each, "scales")});
        }
        model.validate();
    }

    Doubles parameters(const Doubles& points, Context& context) const {
        const Points rows = matrix_view(points);
        Buffer<double> out(rows.rows * model.n_parameters());
        without_gil([&] { model.parameters(rows, out.matrix(rows.rows, model.n_parameters()), context); });
        return to_numpy(std::move(out), {rows.rows, model.n_parameters()});
    }

    Record record;
    mcmc::Regression model;
};

/// Chains on one target, with the Python objects that they refer to. One of the samplers' methods starts
/// them.
class Chains {
public:
    Chains(const py::object& log_density, const py::object& gradient, const py::object& log_prior,
           const Doubles& starts, const Doubles& lower, const Doubles& upper, std::vector<std::string> names,
           std::uint64_t seed, Context& context)
        : held_(py::make_tuple(log_density, gradient, log_prior)),
          names_(std::move(names)),
          n_chains_(matrix_view(starts).rows),
          d_(matrix_view(starts).cols),
          starts_(starts.data(), starts.data() + starts.size()),
          seed_(seed),
          context_(context) {
        require(n_chains_ > 0 && d_ > 0 && lower.size() == d_ && upper.size() == d_ &&
                    (names_.empty() || length(names_) == d_),
                "the sampler's arguments do not fit together");
        target_.bounds = {view(lower), view(upper)};
        target_.names = names_;
        target_.thread_safe = true;
        for (Index c = 0; c < n_chains_; ++c)
            require(target_.bounds.release(&starts_[c * d_]), "x0 must be strictly within the bounds");
        const auto read = [&](const py::object& described) {
            const UserFunction function(described);
            target_.thread_safe &= function.is_compiled();
            return function;
        };
        if (py::isinstance<Regression>(log_density)) {
            const mcmc::Regression& model = log_density.cast<const Regression&>().model;
            require(model.n_coordinates() == d_, "the starts do not fit the model");
            target_.log_density = model.density();
        } else {
            target_.log_density =
                gradient.is_none() ? read(log_density) : with_gradient(read(log_density), read(gradient));
        }
        if (!log_prior.is_none()) target_.log_prior = read(log_prior);
    }

    void gaussian_steps(bool langevin, const std::optional<Doubles>& covariance, bool adapt) {
        transition_ = (langevin ? mcmc::langevin : mcmc::random_walk)(setting(), {view(covariance), adapt});
    }

    void user_proposal(const py::object& propose) {
        held_.append(propose);
        target_.thread_safe = false;
        transition_ = mcmc::user_proposal(
            setting(), [function = py::handle(propose)](Points points, MatrixView<double> proposals,
                                                        double* log_ratios) {
                py::gil_scoped_acquire acquire;
                const py::tuple pair = function(to_python(points, true));
                from_python(pair[0], "proposal", proposals.data, points.rows * points.cols);
                from_python(pair[1], "proposal", log_ratios, points.rows);
            });
    }

    void nuts(double target_accept, int max_tree_depth, Index max_rank, bool is_checked,
              bool may_stop_early) {
        without_gil([&] {
            transition_ =
                mcmc::nuts(setting(), {target_accept, max_tree_depth, max_rank, is_checked, may_stop_early});
        });
    }

    void tempering(Index n_temperatures, const py::object& draw_prior) {
        mcmc::TemperingOptions options{n_temperatures, nullptr};
        if (!draw_prior.is_none()) {
            held_.append(draw_prior);
            target_.thread_safe = false;
            options.draw_prior = [function = py::handle(draw_prior)](MatrixView<double> points) {
                py::gil_scoped_acquire acquire;
                from_python(function(), "prior", points.data, points.rows * points.cols);
            };
        }
        transition_ = mcmc::tempering(setting(), options);
    }

    Index warm_up(Index n_steps) {
        return without_gil([&] { return mcmc::warm_up(transition(), n_steps); });
    }

    py::tuple sample(Index n_draws, Index thin) {
        mcmc::Draws draws = without_gil([&] { return mcmc::sample(transition(), n_draws, thin); });
        return chain_draws(
            to_numpy(std::move(draws.points), {n_chains_, n_draws, d_}),
            to_numpy(std::move(draws.log_densities), {n_chains_, n_draws}),
            to_numpy(std::move(draws.statistics), {n_chains_, n_draws, transition().n_statistics()}));
    }

    py::dict save() {
        py::dict arrays;
        mcmc::Tuning tuning = transition().save();
        for (auto& [name, values] : tuning.entries) arrays[name.c_str()] = to_numpy(std::move(values));
        return arrays;
    }

    void load(const py::dict& arrays) {
        mcmc::Tuning tuning;
        for (const auto& [name, values] : arrays) {
            const Doubles array(py::reinterpret_borrow<py::object>(values));
            tuning.set(name.cast<std::string>(), {array.data(), array.data() + array.size()});
        }
        transition().load(tuning);
    }

private:
    mcmc::Setting setting() { return {target_, {starts_.data(), n_chains_, d_}, seed_, context_}; }

    mcmc::Transition& transition() {
        require(transition_ != nullptr, "no sampler has been chosen");
        return *transition_;
    }

    py::list held_;
    std::vector<std::string> names_;
    Index n_chains_, d_;
    std::vector<double> starts_;
    std::uint64_t seed_;
    Context& context_;
    mcmc::Target target_;
    std::unique_ptr<mcmc::Transition> transition_;
};

py::tuple rank_rhat(const Doubles& draws, Index n_chains, const Doubles& scores, bool normalize,
                    Context& context) {
    const Points rows = matrix_view(draws);
    const Index n_normalized = normalize ? rows.rows : 0;
    Buffer<double> normalized(n_normalized * rows.cols);
    const auto table = view(scores);
    std::vector<double> rhats = without_gil([&] {
        return mcmc::rank_rhat(rows, n_chains, table, normalized.matrix(n_normalized, rows.cols), context);
    });
    return rank_result(to_numpy(std::move(rhats)),
                       to_numpy(std::move(normalized), {n_normalized, rows.cols}));
}

Doubles batch_moments(const Doubles& draws, Index n_chains, Index n_batches, Context& context) {
    const Points rows = matrix_view(draws);
    return to_numpy(without_gil([&] { return mcmc::batch_moments(rows, n_chains, n_batches, context); }),
                    {n_chains, n_batches, 3, rows.cols});
}

const Submodule registration("mcmc", [](py::module_& module) {
    add_types(module, chain_draws, rank_result);
    py::native_enum<mcmc::Family>(module, "Family", "enum.Enum")
        .value("gaussian", mcmc::Family::gaussian)
        .value("binomial", mcmc::Family::binomial)
        .value("poisson", mcmc::Family::poisson)
        .value("negative_binomial", mcmc::Family::negative_binomial)
        .value("gamma", mcmc::Family::gamma)
        .finalize();
    py::native_enum<mcmc::Prior>(module, "Prior", "enum.Enum")
        .value("normal", mcmc::Prior::normal)
        .value("student", mcmc::Prior::student)
        .value("horseshoe", mcmc::Prior::horseshoe)
        .finalize();
    py::class_<Regression>(module, "Regression")
        .def(py::init<const py::object&>())
        .def("n_coordinates", [](const Regression& self) { return self.model.n_coordinates(); })
        .def("parameters", &Regression::parameters);
    py::class_<Chains>(module, "Chains")
        .def(py::init<const py::object&, const py::object&, const py::object&, const Doubles&, const Doubles&,
                      const Doubles&, std::vector<std::string>, std::uint64_t, Context&>(),
             "log_density"_a, "gradient"_a, "log_prior"_a, "starts"_a, "lower"_a, "upper"_a, "names"_a,
             "seed"_a, "context"_a, py::keep_alive<1, 10>())
        .def("gaussian_steps", &Chains::gaussian_steps, "langevin"_a, "covariance"_a, "adapt"_a)
        .def("user_proposal", &Chains::user_proposal)
        .def("nuts", &Chains::nuts, "target_accept"_a, "max_tree_depth"_a, "max_rank"_a, "is_checked"_a,
             "may_stop_early"_a)
        .def("tempering", &Chains::tempering, "n_temperatures"_a, "draw_prior"_a)
        .def("warm_up", &Chains::warm_up)
        .def("sample", &Chains::sample)
        .def("save", &Chains::save)
        .def("load", &Chains::load);
    module.def("rank_rhat", &rank_rhat);
    module.def("batch_moments", &batch_moments);
});

}  // namespace
}  // namespace statblitz::bindings::THIS_FILE
