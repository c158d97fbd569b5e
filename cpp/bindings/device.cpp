// Opening another device, and predicting on it.
#include <dlfcn.h>

#include "bindings/engine.h"

namespace scarecrow::bindings {
namespace {

// The library and its device last as long as the process.
const Device* open_device(const std::string& path) {
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const entry = library ? dlsym(library, device_entry_point) : nullptr;
  if (!entry) throw std::runtime_error(dlerror());
  return reinterpret_cast<OpenDevice>(entry)();
}

// A tile at a time, so that the data need not fit on the device.
FloatArray predict_on(const Device& device, Engine& engine, py::handle inputs) {
  Matrix left = matrix_of(inputs);
  check_dense_for_device(left);
  if (engine.network.plan.is_quantized) {
    throw py::value_error("The CUDA engine does not take a quantized network.");
  }
  check(left, "inputs");
  FloatArray outputs({left.rows, engine.outputs()});
  if (left.rows == 0) return outputs;
  const auto lock = engine.reading();
  const StateSnapshot snapshot = engine.network.snapshot(false);
  std::unique_ptr<Predictor> predictor;
  without_gil([&] { predictor = device.predictor(engine.network.plan, snapshot, left.rows); });
  for (float* next = outputs.mutable_data(); left.rows > 0; raise_if_interrupted()) {
    Index rows = 0;
    without_gil([&] { rows = predictor->predict(left, next); });
    left.cells = left.row<char>(rows);
    left.rows -= rows;
    next += rows * engine.outputs();
  }
  return outputs;
}

}  // namespace

void bind_device(py::module_& module) {
  py::class_<Device>(module, "Device")
      .def_property_readonly("name", &Device::name)
      .def("predict", predict_on);
  module.def("open_device", open_device, py::return_value_policy::reference);
}

}  // namespace scarecrow::bindings
