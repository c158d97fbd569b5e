// Opening another device, and predicting on it.
#include <dlfcn.h>

#include "bindings/device_session.h"

namespace scarecrow::bindings {
namespace {

// The library and its device last as long as the process.
const Device* open_device(const std::string& path) {
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const entry = library ? dlsym(library, device_entry_point) : nullptr;
  if (!entry) throw std::runtime_error(dlerror());
  return reinterpret_cast<OpenDevice>(entry)();
}

// The weights stay on the device until they change. The caller holds the lock for reading.
std::shared_ptr<const Predictor> predictor_on(const Device& device, Engine& engine) {
  if (engine.uploaded.device == &device && engine.uploaded.revision == engine.revision) {
    return engine.uploaded.predictor;
  }
  engine.uploaded = {};
  std::shared_ptr<const Predictor> predictor;
  without_gil(
      [&] { predictor = device.predictor(engine.network.plan, engine.network.snapshot(false)); });
  engine.uploaded = {predictor, &device, engine.revision};
  return predictor;
}

// A tile at a time, so that the data need not fit on the device.
FloatArray predict_on(const Device& device, Engine& engine, py::handle inputs, bool bfloat16) {
  Matrix left = matrix_of(inputs);
  check_dense_for_device(left);
  if (engine.network.plan.is_quantized) {
    throw py::value_error("The CUDA engine does not take a quantized network.");
  }
  check(left, "inputs");
  FloatArray outputs({left.rows, engine.outputs()});
  if (left.rows == 0) return outputs;
  const auto lock = engine.reading();
  const auto predictor = predictor_on(device, engine);
  for (float* next = outputs.mutable_data(); left.rows > 0; raise_if_interrupted()) {
    Index rows = 0;
    without_gil([&] { rows = predictor->predict(left, next, bfloat16); });
    left.cells = left.row<char>(rows);
    left.rows -= rows;
    next += rows * engine.outputs();
  }
  return outputs;
}

}  // namespace

void bind_device(py::module_& module) {
  py::class_<Device>(module, "Device").def("predict", predict_on);
  // Registered after the other hooks, so that it runs before them, while networks can still change.
  py::module_::import("os").attr("register_at_fork")(
      py::arg("before") = py::cpp_function(DeviceSession::fetch_all_paused));
  module.def("open_device", open_device, py::return_value_policy::reference);
}

}  // namespace scarecrow::bindings
