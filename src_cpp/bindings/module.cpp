// The extension module and its runtime: threads, interruption, SIMD level and BLAS.
#include <atomic>
#include <map>

#include "bindings/bindings.hpp"
#include "statblitz/linalg/blas.hpp"
#include "statblitz/linalg/vectors.hpp"

namespace statblitz::bindings {
namespace {

std::atomic<int> default_threads = 1;

auto& submodules() {
    static std::map<std::string, void (*)(py::module_&)> registry;
    return registry;
}

std::unique_ptr<Context> make_context(int n_threads, py::object progress) {
    return std::make_unique<Context>(n_threads, [progress = std::move(progress)](Index done, Index total) {
        py::gil_scoped_acquire acquire;
        if (PyErr_CheckSignals() != 0) throw py::error_already_set();
        if (!progress.is_none()) progress(done, total);
    });
}

/// `find` maps a routine's name to its capsule and the size of its integers.
void load_blas(const py::function& find) {
    linalg::load_blas([&](const std::string& name) {
        const auto [capsule, integer_bytes] = find(name).cast<std::pair<py::capsule, int>>();
        return linalg::BlasRoutine{capsule.get_pointer(), integer_bytes};
    });
}

bool all_finite(const py::array& values, Context& context) {
    return with_precision(values, [&]<Real T>(T) {
        const Array<T> typed(values);
        const auto span = view(typed);
        return without_gil([&] { return linalg::all_finite(span, context); });
    });
}

void bind_runtime(py::module_& module) {
    py::class_<Context>(module, "Context")
        .def(py::init(&make_context), "n_threads"_a, "progress"_a = py::none())
        .def("plan", &Context::plan)
        .def("advance", [](Context& context) { context.advance(); })
        .def("report", &Context::report);
    module.def("default_threads", [] { return default_threads.load(); });
    module.def("set_default_threads", [](int n_threads) { default_threads = std::max(1, n_threads); });
    module.def("best_simd_level", [] { return static_cast<int>(simd::best_level()); });
    module.def("simd_level", [] { return static_cast<int>(simd::active_level()); });
    module.def("set_simd_level",
               [](std::uint8_t level) { simd::set_level(static_cast<simd::Level>(level)); });
    module.def("load_blas", &load_blas);
    module.def("all_finite", &all_finite);
    module.attr("compiler") = __VERSION__;
}

}  // namespace

Submodule::Submodule(const char* name, void (*bind)(py::module_&)) {
    submodules()[name] = bind;
}

}  // namespace statblitz::bindings

PYBIND11_MODULE(_statblitz, module) {
    statblitz::bindings::bind_runtime(module);
    for (const auto& [name, bind] : statblitz::bindings::submodules()) {
        pybind11::module_ submodule = module.def_submodule(name.c_str());
        bind(submodule);
    }
}
