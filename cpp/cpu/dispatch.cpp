#include "cpu/dispatch.h"

#include <atomic>
#include <stdexcept>

namespace scarecrow::cpu {

extern const Kernels baseline, avx2, avx512;

namespace {
std::atomic<const Kernels*> chosen{nullptr};
std::atomic<bool> bfloat16_forced{false};
}  // namespace

std::vector<const Kernels*> usable_kernels() {
  std::vector<const Kernels*> usable{&baseline};
#if defined(SCARECROW_X86_KERNELS)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) usable.push_back(&avx2);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    usable.push_back(&avx512);
  }
#endif
  return usable;
}

const Kernels& current_kernels() {
  if (!chosen) chosen = usable_kernels().back();
  return *chosen;
}

const Kernels& int8_kernels() {
#if defined(SCARECROW_X86_KERNELS)
  if (&current_kernels() == &avx512 && !__builtin_cpu_supports("avx512vnni")) return avx2;
#endif
  return current_kernels();
}

bool uses_bfloat16() {
#if defined(SCARECROW_X86_KERNELS)
  // Intel's cores have the instruction too, but run it at half the rate of float32.
  if (&current_kernels() == &avx512) {
    return __builtin_cpu_supports("avx512bf16") && (bfloat16_forced || __builtin_cpu_is("amd"));
  }
#endif
  return bfloat16_forced;
}

void force_bfloat16(bool forced) { bfloat16_forced = forced; }

void choose_kernels(const std::string& name) {
  std::string names;
  for (const Kernels* kernels : usable_kernels()) {
    if (name == kernels->name) return chosen.store(kernels);
    names += std::string(names.empty() ? "" : ", ") + kernels->name;
  }
  throw std::invalid_argument("SCARECROW_ISA is '" + name + "', but this processor runs only " +
                              names + ".");
}

}  // namespace scarecrow::cpu
