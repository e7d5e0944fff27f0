// Offers the C interface to other extension modules.
#include <statblitz.h>

#include "bindings/bindings.hpp"

namespace statblitz::bindings::THIS_FILE {
namespace {

const Submodule registration("capi", [](py::module_& module) {
    module.attr("table") = py::capsule(statblitz_get_api(), "statblitz._statblitz.capi.table");
});

}  // namespace
}  // namespace statblitz::bindings::THIS_FILE
