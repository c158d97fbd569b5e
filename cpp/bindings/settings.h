// The plain structures in which Python describes layers, losses, update rules and runs.
#pragma once

#include "bindings/interpreter.h"

namespace scarecrow::bindings {

void bind_settings(py::module_& module);

}  // namespace scarecrow::bindings
