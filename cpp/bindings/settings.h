// The plain structures in which Python describes layers, losses, optimizers and runs.
#pragma once

#include "bindings/interpreter.h"

namespace scarecrow::bindings {

// Raises ValueError if the registry has no such entry.
template <class Registry>
int position_in(const std::string& name) {
  const int position = Registry::find(name);
  if (position < 0) throw py::value_error("The engine has nothing named '" + name + "'.");
  return position;
}

void bind_settings(py::module_& module);

}  // namespace scarecrow::bindings
