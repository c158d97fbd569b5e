// scarecrow._core. Its types are in python/scarecrow/_core.pyi.
#include "bindings/engine.h"
#include "cpu/dispatch.h"

PYBIND11_MODULE(_core, module) {
  using namespace scarecrow;
  using namespace scarecrow::bindings;

  register_fork_hooks();
  bind_arrays(module);
  bind_decimals(module);
  bind_encoding(module);
  bind_text(module);
  bind_settings(module);
  py::class_<Engine> engine(module, "Engine");
  bind_state(engine);
  bind_calls(engine);
  bind_session(module);
  bind_device(module);

  module.attr("VERSION") = SCARECROW_VERSION;
  module.def("instruction_sets", [] {
    std::vector<std::string> names;
    for (const cpu::Kernels* kernels : cpu::usable_kernels()) names.emplace_back(kernels->name);
    return names;
  });
  module.def("instruction_set", [] { return cpu::current_kernels().name; });
  module.def("choose_instruction_set", cpu::choose_kernels);
  module.def("uses_bfloat16", cpu::uses_bfloat16);
  module.def("force_bfloat16", cpu::force_bfloat16);
  module.def("has_openmp", cpu::has_openmp);
  module.def("count_follower_items", cpu::count_follower_items);
  module.def("default_threads", cpu::default_threads);
  module.def("set_thread_quota", cpu::set_thread_quota);
}
