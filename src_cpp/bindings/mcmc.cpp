#include <cstring>

#include "bindings/named_tuple.hpp"
#include "statblitz/mcmc/metropolis.hpp"
#include "statblitz/mcmc/ranks.hpp"

namespace statblitz::bindings {
namespace {

using Doubles = Array<double>;
using Points = MatrixView<const double>;

NamedTuple chain_draws("Draws", "draws", "log_densities");
NamedTuple rank_result("RankResult", "rhats", "scores");

/// A copy, since the function may keep or change what it is given.
Doubles to_python(Points points, bool as_matrix) {
    return as_matrix ? Doubles({points.rows, points.cols}, points.data) : Doubles(points.cols, points.data);
}

void from_python(const py::handle& result, const char* name, double* out, Index size) {
    if (size == 1 && PyFloat_Check(result.ptr())) {
        *out = PyFloat_AS_DOUBLE(result.ptr());
        return;
    }
    const auto values = result.is_none() ? Doubles() : Doubles::ensure(result);
    if (!values || values.size() != size)
        fail(name, " must return ", size, " real number(s), got ",
             py::repr(result).cast<std::string>().substr(0, 200));
    std::copy_n(values.data(), size, out);
}

/// Calls a Python function on all points at once, or on each.
void call(const py::object& function, const char* name, bool vectorized, Points points,
          MatrixView<double> out) {
    py::gil_scoped_acquire acquire;
    if (vectorized)
        return from_python(function(to_python(points, true)), name, out.data, out.rows * out.cols);
    for (Index c = 0; c < points.rows; ++c)
        from_python(function(to_python(points.block(c, 0, 1, points.cols), false)), name, out.row(c),
                    out.cols);
}

/// A capsule of scipy.LowLevelCallable, whose signature Python has checked.
struct Compiled {
    void* function;
    void* user_data;
    bool takes_data;

    explicit Compiled(const py::capsule& capsule)
        : function(capsule.get_pointer()),
          user_data(PyCapsule_GetContext(capsule.ptr())),
          takes_data(std::strstr(std::strchr(capsule.name(), '('), "void") != nullptr) {}

    template <class Result, class... Arguments>
    Result call(Arguments... arguments) const {
        if (takes_data)
            return reinterpret_cast<Result (*)(Arguments..., void*)>(function)(arguments..., user_data);
        return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
    }
};

bool is_compiled(const py::object& function) {
    return py::isinstance<py::capsule>(function);
}

mcmc::Target::Density make_density(const py::object& function, bool vectorized) {
    if (is_compiled(function)) {
        return [compiled = Compiled(function)](Points points, double* out) {
            for (Index c = 0; c < points.rows; ++c)
                out[c] = compiled.call<double>(int(points.cols), points.row(c));
        };
    }
    return [&function, vectorized](Points points, double* out) {
        call(function, "log_density", vectorized, points, {out, points.rows, 1});
    };
}

mcmc::Target make_target(const py::object& log_density, const py::object& tolerant,
                         const py::object& gradient, const py::object& propose, bool vectorized) {
    mcmc::Target target;
    target.thread_safe =
        is_compiled(log_density) && (gradient.is_none() || is_compiled(gradient)) && propose.is_none();
    target.log_density = make_density(log_density, vectorized);
    target.tolerant_log_density = make_density(tolerant, true);
    if (is_compiled(gradient)) {
        target.gradient = [compiled = Compiled(gradient)](Points points, MatrixView<double> out) {
            for (Index c = 0; c < points.rows; ++c)
                compiled.call<void>(int(points.cols), points.row(c), out.row(c));
        };
    } else if (!gradient.is_none()) {
        target.gradient = [&gradient, vectorized](Points points, MatrixView<double> out) {
            call(gradient, "gradient", vectorized, points, out);
        };
    }
    if (!propose.is_none()) {
        target.propose = [&propose](Points points, MatrixView<double> proposals, double* log_ratios) {
            py::gil_scoped_acquire acquire;
            const auto [proposed, ratios] =
                propose(to_python(points, true)).cast<std::pair<py::object, py::object>>();
            from_python(proposed, "proposal", proposals.data, points.rows * points.cols);
            from_python(ratios, "proposal", log_ratios, points.rows);
        };
    }
    return target;
}

/// A sampler, with the Python objects that its target refers to.
struct Chains {
    Chains(py::object log_density, py::object tolerant, py::object gradient, py::object propose,
           bool vectorized, const Doubles& starts, const std::optional<Doubles>& covariance,
           std::uint64_t seed, Context& context)
        : functions{log_density, tolerant, gradient, propose},
          target(make_target(functions[0], functions[1], functions[2], functions[3], vectorized)),
          n_chains(matrix_view(starts).rows),
          d(matrix_view(starts).cols),
          sampler(target, matrix_view(starts), view(covariance), seed, context) {}

    py::tuple sample(Index n_draws, Index thin) {
        Buffer<double> draws(n_chains * n_draws * d), log_densities(n_chains * n_draws);
        without_gil([&] {
            sampler.sample(thin, draws.matrix(n_chains * n_draws, d),
                           log_densities.matrix(n_chains, n_draws));
        });
        return chain_draws(to_numpy(std::move(draws), {n_chains, n_draws, d}),
                           to_numpy(std::move(log_densities), {n_chains, n_draws}));
    }

    py::object functions[4];
    mcmc::Target target;
    Index n_chains, d;
    mcmc::Sampler sampler;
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

const Submodule registration("mcmc", [](py::module_& module) {
    add_types(module, chain_draws, rank_result);
    py::class_<Chains>(module, "Chains")
        .def(py::init<py::object, py::object, py::object, py::object, bool, const Doubles&,
                      const std::optional<Doubles>&, std::uint64_t, Context&>(),
             "log_density"_a, "tolerant"_a, "gradient"_a, "propose"_a, "vectorized"_a, "starts"_a,
             "covariance"_a, "seed"_a, "context"_a, py::keep_alive<1, 10>())
        .def("warm_up", [](Chains& chains, Index n_steps,
                           bool adapt) { without_gil([&] { chains.sampler.warm_up(n_steps, adapt); }); })
        .def("sample", &Chains::sample)
        .def("acceptance", [](const Chains& chains) { return to_numpy(chains.sampler.acceptance()); })
        .def("covariance", [](const Chains& chains) { return to_numpy(chains.sampler.covariance()); })
        .def("lost_a_mode", [](const Chains& chains) { return chains.sampler.lost_a_mode(); });
    module.def("rank_rhat", &rank_rhat);
});

}  // namespace
}  // namespace statblitz::bindings
