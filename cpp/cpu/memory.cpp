#include "cpu/memory.h"

#include <sys/mman.h>

#include <new>

#include "cpu/kernels.h"

namespace scarecrow::cpu {

Floats::Floats(Index count) : size_(count) {
  // Kernels stride across large arrays, and on 4 KiB pages would miss the TLB at every stride.
  constexpr size_t cache_line = 64, huge_page = 2 << 20;
  size_t bytes = (count + overread_floats) * sizeof(float);
  const size_t alignment = bytes >= huge_page / 4 ? huge_page : cache_line;
  bytes = round_up(bytes, alignment);
  // calloc, because the pages of a large block cost nothing until they are touched.
  size_t space = bytes + alignment;
  void* start = std::calloc(space, 1);
  if (!start) throw std::bad_alloc();
  block_.reset(start);
  data_ = static_cast<float*>(std::align(alignment, bytes, start, space));
#if defined(MADV_HUGEPAGE)
  if (alignment == huge_page) madvise(data_, bytes, MADV_HUGEPAGE);
#endif
}

}  // namespace scarecrow::cpu
