// Moves runs' states to and from the device. A copy takes about ten microseconds however small it
// is, so neighbouring small parts travel together.
#pragma once

#include <cstring>
#include <vector>

#include "memory.h"
#include "stream.h"

namespace scarecrow::cuda {

class StagingBuffer {
 public:
  explicit StagingBuffer(const Stream& stream) : stream_(stream) {}

  // Reading ahead stops here.
  void set_end(const void* end) { end_ = static_cast<const char*>(end); }

  // Fills a part that an Arena handed out, by the next `flush`. Without `items` it gets zeros.
  template <class Item>
  void send(const Item* place, const Item* items, Index count) {
    if (!place) return;
    char* const to = reinterpret_cast<char*>(const_cast<Item*>(place));
    const Index bytes = count * Index{sizeof(Item)};
    incoming_.clear();
    if (to != outgoing_place_ + outgoing_.size() ||
        std::ssize(outgoing_) + bytes > capacity_bytes) {
      flush();
      outgoing_place_ = to;
    }
    if (bytes > capacity_bytes) {
      return items ? stream_.upload(const_cast<Item*>(place), items, count)
                   : stream_.clear(to, bytes);
    }
    const size_t used = outgoing_.size();
    outgoing_.resize(used + Arena::padded(bytes));
    if (items) std::memcpy(outgoing_.data() + used, items, bytes);
  }

  // Must come before any launch.
  void flush() {
    stream_.upload(outgoing_place_, outgoing_.data(), std::ssize(outgoing_));
    outgoing_.clear();
    incoming_.clear();
  }

  template <class Item>
  std::vector<Item> fetch(const Item* place, Index count) {
    std::vector<Item> items(place ? count : 0);
    const char* const from = reinterpret_cast<const char*>(place);
    const Index bytes = std::ssize(items) * Index{sizeof(Item)};
    if (bytes == 0) return items;
    if (bytes > capacity_bytes || from >= end_) {
      flush();
      stream_.download(items.data(), place, count);
      return items;
    }
    if (from < incoming_place_ || from + bytes > incoming_place_ + incoming_.size()) {
      flush();
      incoming_.resize(min(capacity_bytes, end_ - from));
      stream_.download(incoming_.data(), incoming_place_ = from, std::ssize(incoming_));
    }
    std::memcpy(items.data(), incoming_.data() + (from - incoming_place_), bytes);
    return items;
  }

 private:
  // Moving this much takes about twice as long as moving nothing.
  static constexpr Index capacity_bytes = 256 << 10;

  const Stream& stream_;
  std::vector<char> outgoing_, incoming_;
  char* outgoing_place_ = nullptr;
  const char *incoming_place_ = nullptr, *end_ = nullptr;
};

// Room on the device for a scaling, whether or not there is one.
struct ScalingBuffer {
  Index width = 0;
  Scaling place;

  ScalingBuffer() = default;
  ScalingBuffer(Arena& arena, Index columns)
      : width(columns),
        place{arena.take<double>(width), arena.take<double>(width), arena.take<double>(width)} {}

  // Returns the device's view of it.
  Scaling send(StagingBuffer& staging, const Scaling& scaling) const {
    staging.send(place.centre, scaling.centre, width);
    staging.send(place.spread, scaling.spread, width);
    staging.send(place.inverse, scaling.inverse, width);
    return scaling.centre ? place : Scaling{};
  }
};

}  // namespace scarecrow::cuda
