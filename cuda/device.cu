// The CUDA engine as the rest of the library sees it.
#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdio>
#include <deque>
#include <utility>

#include "predictor.h"
#include "resident.h"
#include "run_handle.h"

namespace scarecrow::cuda {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

class CudaRuns : public DeviceRuns {
 public:
  explicit CudaRuns(std::vector<RunConfig> configs) : states_(configs.size()) {
    for (RunConfig& config : configs) {
      const Subset training = uploads_.on_device(stream_, config.training);
      const Subset validation = uploads_.on_device(stream_, config.validation);
      handles_.emplace_back(std::move(config), training, validation, states_[handles_.size()]);
    }
    memory_ = allocate_parts([this](Arena& arena) { place_buffers(arena); });
    for (size_t index = 0; index < handles_.size(); ++index) {
      RunHandle& handle = handles_[index];
      if (handle.resident_bytes > 0) continue;
      handle.tiled.emplace(TiledRun{handle.plan, handle.run, device_states_ + index});
    }
  }

  void load(Index index, const StateSnapshot& snapshot) override {
    handles_[index].load(staging_, snapshot);
  }
  StateSnapshot save(Index index, bool with_planes) override {
    healthy_ = false;
    StateSnapshot snapshot = handles_[index].save(staging_, with_planes);
    healthy_ = true;
    return snapshot;
  }
  void enqueue(Index index) override { handles_[index].queued = true; }
  bool healthy() const override { return healthy_; }
  EpochLoop& loop(Index index) override { return states_[index].loop; }
  const Progress& progress(Index index) const override { return states_[index].progress; }
  std::span<const double> latest_scores(Index index) const override {
    return handles_[index].latest_scores;
  }

  void set_factors(Index index, const Factors& factors) override {
    // Runs that share a table on the host share it here. The caller keeps a run's table until it
    // has been replaced, so a live entry's address cannot have been reused.
    std::weak_ptr<Memory>& known = tables_[factors.values];
    std::shared_ptr<Memory> table = known.lock();
    if (!table) {
      known = table = std::make_shared<Memory>(allocate(factors.count * sizeof(StepFactors)));
      stream_.upload(static_cast<StepFactors*>(table->get()), factors.values, factors.count);
      stream_.wait();  // since the table may be freed before the next launch
    }
    loop(index).factors = {static_cast<StepFactors*>(table->get()), factors.first_step,
                           factors.count};
    handles_[index].factors = table;
  }

  std::vector<Index> advance(bool pauses_after_epochs, double seconds) override {
    const Clock::time_point start = Clock::now();
    std::vector<Index> paused;
    healthy_ = false;
    while (launch(pauses_after_epochs, seconds / 2)) {
      collect(paused);
      if (!paused.empty() || seconds_since(start) >= seconds / 2) break;
    }
    healthy_ = true;
    return paused;
  }

  void read_batch_outputs(Index index, float* outputs) override {
    stream_.download(outputs, states_[index].batch_outputs, batch_floats(index));
  }
  void write_output_gradient(Index index, const float* gradient) override {
    stream_.upload(handles_[index].external_gradient, gradient, batch_floats(index));
  }
  void read_gradient(Index index, float* flat) override {
    const auto plane = staging_.fetch(states_[index].work.gradient, states_[index].plane_size);
    for (const Tensor& tensor : handles_[index].plan.tensors) {
      flat = std::copy_n(&plane[tensor.offset], tensor.size(), flat);
    }
  }

 private:
  Index batch_floats(Index index) {
    return loop(index).batch(progress(index)).size() * loop(index).reduction.outputs;
  }

  void place_buffers(Arena& arena) {
    device_states_ = arena.take<RunState>(std::ssize(states_));
    numbers_ = arena.take<Index>(std::ssize(states_));
    Index scores = 0;
    for (const RunState& run : states_) scores += run.history_capacity * run.loop.history_columns();
    histories_ = arena.take<double>(scores);
    history_copy_.resize(scores);
    for (RunHandle& handle : handles_) handle.place_state(arena);
    staging_.set_end(arena.take<char>(0));
    for (Index first = 0; RunHandle& handle : handles_) {
      handle.place_scratch(arena);
      handle.run.history = histories_ + first;
      first += handle.run.history_capacity * handle.run.loop.history_columns();
    }
  }

  // Advances every queued run by some tiles, and waits. Returns false if there is none.
  bool launch(bool pauses_after_epochs, double seconds) {
    // Blocks that need about as much shared memory go together, since a launch gives all the same.
    std::map<int, std::vector<Index>, std::greater<>> classes;
    std::vector<Index> tiled, numbers;
    Index max_tiles = 0;
    for (Index index = 0; index < std::ssize(states_); ++index) {
      const RunHandle& handle = handles_[index];
      RunState& run = states_[index];
      run.running = handle.queued;
      if (!run.running) continue;
      run.pauses_after_epochs = pauses_after_epochs;
      run.tiles_left = min(tiles_, handle.tiles_to_pause());
      max_tiles = max(max_tiles, run.tiles_left);
      (handle.tiled ? tiled : classes[std::bit_width<uint64_t>(handle.resident_bytes)])
          .push_back(index);
    }
    if (classes.empty() && tiled.empty()) return false;
    for (const auto& [size, indices] : classes)
      numbers.insert(numbers.end(), indices.begin(), indices.end());

    const Clock::time_point start = Clock::now();
    staging_.flush();
    stream_.upload(device_states_, states_.data(), std::ssize(states_));
    stream_.upload(numbers_, numbers.data(), std::ssize(numbers));
    // One launch leaves much of a GPU idle, so the classes and the tiled runs go side by side.
    const Index streams = min(std::ssize(classes) + std::ssize(tiled), max_streams);
    while (std::ssize(side_streams_) < streams - 1) side_streams_.emplace_back();
    // Other streams need these copies, and the first kernel reads them before it awaits anything.
    stream_.wait();
    const Index* next = numbers_;
    Index turn = 0;
    for (const auto& [size, indices] : classes) {
      Index bytes = 0;
      for (const Index index : indices) bytes = max(bytes, handles_[index].resident_bytes);
      launch_resident(stream_for(turn++), device_states_, next, std::ssize(indices), bytes,
                      std::ssize(numbers));
      next += indices.size();
    }
    run_tiled(tiled, max_tiles, turn);
    for (const Stream& stream : side_streams_) stream.wait();
    stream_.download(states_.data(), device_states_, std::ssize(states_));
    // Where a launch ends changes no bits, so the clock may size the next.
    const double affordable = static_cast<double>(max_tiles) * seconds / seconds_since(start);
    tiles_ = max(1, static_cast<Index>(std::min(affordable, 8.0 * static_cast<double>(max_tiles))));
    return true;
  }

  const Stream& stream_for(Index turn) const {
    return turn % max_streams == 0 ? stream_ : side_streams_[turn % max_streams - 1];
  }

  void run_tiled(const std::vector<Index>& indices, Index max_tiles, Index first_turn) {
    for (Index done = 0; done < max_tiles; done += TiledRun::graph_tiles) {
      for (Index turn = 0; turn < std::ssize(indices); ++turn) {
        const Stream& stream = stream_for(first_turn + turn);
        TiledRun& run = *handles_[indices[turn]].tiled;
        const Index left = states_[indices[turn]].tiles_left - done;
        if (left <= 0) continue;
        run.take_tiles(stream, min(left, TiledRun::graph_tiles));
        if (left <= TiledRun::graph_tiles) run.close_tile(stream);
      }
    }
  }

  // Takes the new rows of the history, and adds the runs that need the caller to `paused`.
  void collect(std::vector<Index>& paused) {
    if (std::ranges::any_of(states_, [](const RunState& run) { return run.history_rows > 0; })) {
      stream_.download(history_copy_.data(), histories_, std::ssize(history_copy_));
    }
    for (Index index = 0; index < std::ssize(states_); ++index) {
      RunHandle& handle = handles_[index];
      RunState& run = states_[index];
      if (!handle.queued) continue;
      if (run.history_rows > 0) {
        const double* first = history_copy_.data() + (run.history - histories_);
        const double* last =
            first + std::exchange(run.history_rows, 0) * run.loop.history_columns();
        handle.new_history.insert(handle.new_history.end(), first, last);
        handle.latest_scores.assign(last - run.loop.history_columns(), last);
      }
      if (run.loop.pause == Pause::scores) {
        handle.score_on_host(stream_);
        if (!run.loop.awaits_scores()) run.loop.pause = Pause::time;
      }
      handle.queued = run.loop.pause == Pause::time;
      if (!handle.queued) paused.push_back(index);
    }
  }

  static constexpr Index max_streams = 8;  // the driver's hardware queues, by default

  Uploads uploads_;
  Memory memory_;
  std::vector<RunState> states_;  // the host's copies, up to date between launches
  std::deque<RunHandle> handles_;
  RunState* device_states_ = nullptr;
  Index* numbers_ = nullptr;
  double* histories_ = nullptr;
  std::vector<double> history_copy_;
  std::map<const StepFactors*, std::weak_ptr<Memory>> tables_;
  bool healthy_ = true;
  Index tiles_ = 8;  // that a run may take in one launch
  const Stream stream_;
  std::deque<Stream> side_streams_;
  StagingBuffer staging_{stream_};
};

// Returns the GPU's name, or throws the reason why it cannot be used.
std::string find_gpu() {
  const char* const forked =
      "this process was forked from one that had already initialised CUDA. Start it with "
      "multiprocessing.get_context(\"spawn\") instead";
  if (is_forked()) throw std::runtime_error(forked);
  int driver = 0, count = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) throw std::runtime_error("no NVIDIA driver is installed");
  const cudaError_t counted = cudaGetDeviceCount(&count);
  if (counted == cudaErrorInitializationError) {
    throw std::runtime_error(std::string("the driver cannot be initialised. Most likely ") +
                             forked);
  }
  if (counted == cudaErrorInsufficientDriver) {
    throw std::runtime_error("the NVIDIA driver supports CUDA " + std::to_string(driver / 1000) +
                             ", but the engine was built with CUDA " +
                             std::to_string(CUDART_VERSION / 1000));
  }
  if (counted != cudaSuccess || count == 0) {
    throw std::runtime_error(std::string("the driver finds no GPU (") +
                             cudaGetErrorString(counted) + ")");
  }
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, 0), "asking about the GPU");
  const std::string name = properties.name;
  if (properties.major < 8)
    throw std::runtime_error(name + " is older than compute capability 8.0");
  return name;
}

class CudaDevice : public Device {
 public:
  CudaDevice() { find_gpu(); }

  std::unique_ptr<DeviceRuns> open(std::vector<RunConfig> configs) const override {
    return std::make_unique<CudaRuns>(std::move(configs));
  }
  std::unique_ptr<Predictor> predictor(const Plan& plan,
                                       const StateSnapshot& snapshot) const override {
    return std::make_unique<CudaPredictor>(plan, snapshot);
  }
};

}  // namespace
}  // namespace scarecrow::cuda

#pragma GCC visibility push(default)

extern "C" scarecrow::Device* scarecrow_open_device() { return new scarecrow::cuda::CudaDevice; }

// For `sc.info()`, which calls it in a process of its own. It prints nothing without a usable GPU.
extern "C" void scarecrow_print_device_name() {
  try {
    std::puts(scarecrow::cuda::find_gpu().c_str());
  } catch (const std::runtime_error&) {
  }
}

#pragma GCC visibility pop
