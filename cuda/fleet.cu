// The CUDA engine as the rest of the library sees it.
#include <algorithm>
#include <bit>
#include <chrono>
#include <deque>
#include <utility>

#include "math/losses.h"
#include "member.h"
#include "resident.h"
#include "uploads.h"

namespace scarecrow::cuda {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

class CudaFleet : public Fleet {
 public:
  explicit CudaFleet(std::vector<Order> orders) : jobs_(orders.size()) {
    for (Order& order : orders) {
      const Subset training = uploads_.on_device(order.training);
      const Subset validation = uploads_.on_device(order.validation);
      members_.emplace_back(std::move(order), training, validation, jobs_[members_.size()]);
    }
    memory_ = allocate(carve(nullptr));
    carve(memory_.get());
    for (size_t run = 0; run < members_.size(); ++run) {
      Member& member = members_[run];
      if (member.resident_bytes > 0) continue;
      member.tiled.emplace(*member.order.plan, member.job, device_jobs_ + run);
    }
  }

  void load(Index run, const NetworkImage& image) override { members_[run].load(courier_, image); }
  NetworkImage save(Index run) override { return members_[run].save(courier_); }
  void admit(Index run) override { members_[run].admitted = true; }
  bool sound() const override { return sound_; }
  Pause pause(Index run) const override { return jobs_[run].pause; }
  const Progress& progress(Index run) const override { return jobs_[run].progress; }
  std::span<const double> latest_scores(Index run) const override {
    return members_[run].latest_scores;
  }

  void set_factors(Index run, const Factors& factors) override {
    // Runs that share a table on the host share it here. The caller keeps a run's table until it
    // has been replaced, so a live entry's address cannot have been reused.
    std::weak_ptr<Memory>& known = tables_[factors.values.data()];
    std::shared_ptr<Memory> table = known.lock();
    if (!table) {
      known = table = std::make_shared<Memory>(allocate(factors.values.size_bytes()));
      stream_.upload(static_cast<StepFactors*>(table->get()), factors.values.data(),
                     std::ssize(factors.values));
    }
    jobs_[run].factors = static_cast<const StepFactors*>(table->get());
    jobs_[run].first_factor = factors.first_step;
    jobs_[run].factor_count = std::ssize(factors.values);
    members_[run].factors = table;
  }

  std::vector<Index> advance(bool pauses_after_epochs, double seconds) override {
    const Clock::time_point start = Clock::now();
    std::vector<Index> paused;
    sound_ = false;
    while (launch(pauses_after_epochs, seconds / 2)) {
      collect(paused);
      if (!paused.empty() || seconds_since(start) >= seconds / 2) break;
    }
    sound_ = true;
    return paused;
  }

  void preview_batch(Index run, Index* rows, float* outputs) override {
    const Job& job = jobs_[run];
    const Range positions = job.batch();
    stream_.download(outputs, job.batch_outputs, positions.size() * job.scorecard.outputs);
    Selection selection = job.pass.selection;
    selection.rows = members_[run].order.training.selection.rows;
    for (Index position = positions.begin; rows && position < positions.end; ++position) {
      *rows++ = selection.shuffled_row(position);
    }
  }

  void give_gradient(Index run, double loss, const float* gradient) override {
    Job& job = jobs_[run];
    stream_.upload(members_[run].given_gradient, gradient,
                   job.batch().size() * job.scorecard.outputs);
    job.given_loss = loss;
    job.has_given_loss = true;
  }

  void give_validation_loss(Index run, double loss) override {
    jobs_[run].scores[jobs_[run].scorecard.size()] = loss;
  }

 private:
  // Returns the bytes in all.
  Index carve(void* start) {
    Carver carver(start);
    device_jobs_ = carver.take<Job>(std::ssize(jobs_));
    numbers_ = carver.take<Index>(std::ssize(jobs_));
    Index scores = 0;
    for (const Job& job : jobs_) scores += job.history_capacity * job.history_columns();
    double* history = histories_ = carver.take<double>(scores);
    history_copy_.resize(scores);
    for (Member& member : members_) member.carve_state(carver);
    courier_.set_end(carver.take<char>(0));
    for (Member& member : members_) {
      member.carve_scratch(carver);
      member.job.history = history;
      if (start) history += member.job.history_capacity * member.job.history_columns();
    }
    return carver.used();
  }

  // Runs every admitted job for some tiles, and waits. Returns false if there is none.
  bool launch(bool pauses_after_epochs, double seconds) {
    // Blocks that need about as much shared memory go together, since a launch gives all the same.
    std::map<int, std::vector<Index>> classes;
    std::vector<Index> tiled, numbers;
    Index most_tiles = 0;
    for (Index run = 0; run < std::ssize(jobs_); ++run) {
      const Member& member = members_[run];
      Job& job = jobs_[run];
      job.running = member.admitted;
      if (!job.running) continue;
      job.pauses_after_epochs = pauses_after_epochs;
      job.pieces_left = least(tiles_, member.tiles_to_pause());
      most_tiles = most(most_tiles, job.pieces_left);
      (member.tiled ? tiled : classes[std::bit_width<uint64_t>(member.resident_bytes)])
          .push_back(run);
    }
    if (classes.empty() && tiled.empty()) return false;
    for (const auto& [size, runs] : classes)
      numbers.insert(numbers.end(), runs.begin(), runs.end());

    const Clock::time_point start = Clock::now();
    courier_.flush();
    stream_.upload(device_jobs_, jobs_.data(), std::ssize(jobs_));
    stream_.upload(numbers_, numbers.data(), std::ssize(numbers));
    const Index* next = numbers_;
    for (const auto& [size, runs] : classes) {
      Index bytes = 0;
      for (const Index run : runs) bytes = most(bytes, members_[run].resident_bytes);
      launch_resident(stream_, device_jobs_, next, std::ssize(runs), bytes);
      next += runs.size();
    }
    run_tiled(tiled, most_tiles);
    stream_.download(jobs_.data(), device_jobs_, std::ssize(jobs_));
    // Where a launch ends changes no bits, so the clock may size the next.
    const double affordable = static_cast<double>(most_tiles) * seconds / seconds_since(start);
    tiles_ =
        most(1, static_cast<Index>(std::min(affordable, 8.0 * static_cast<double>(most_tiles))));
    return true;
  }

  // One network's kernels leave much of a GPU idle, so several networks' run side by side.
  void run_tiled(const std::vector<Index>& runs, Index most_tiles) {
    const Index streams = least(std::ssize(runs), 8);
    while (std::ssize(side_streams_) < streams - 1) side_streams_.emplace_back();
    for (Index done = 0; done < most_tiles; done += TiledRun::graph_tiles) {
      for (Index turn = 0; turn < std::ssize(runs); ++turn) {
        const Stream& stream = turn % streams == 0 ? stream_ : side_streams_[turn % streams - 1];
        TiledRun& run = *members_[runs[turn]].tiled;
        const Index left = jobs_[runs[turn]].pieces_left - done;
        if (left <= 0) continue;
        run.take_tiles(stream, least(left, TiledRun::graph_tiles));
        if (left <= TiledRun::graph_tiles) run.close_tile(stream);
      }
    }
    for (const Stream& stream : side_streams_) stream.wait();
  }

  // Takes the new lines of history, and adds the jobs that need the caller to `paused`.
  void collect(std::vector<Index>& paused) {
    if (std::ranges::any_of(jobs_, [](const Job& job) { return job.history_lines > 0; })) {
      stream_.download(history_copy_.data(), histories_, std::ssize(history_copy_));
    }
    for (Index run = 0; run < std::ssize(jobs_); ++run) {
      Member& member = members_[run];
      Job& job = jobs_[run];
      if (!member.admitted) continue;
      if (job.history_lines > 0) {
        const double* first = history_copy_.data() + (job.history - histories_);
        const double* last = first + std::exchange(job.history_lines, 0) * job.history_columns();
        member.new_history.insert(member.new_history.end(), first, last);
        member.latest_scores.assign(last - job.history_columns(), last);
      }
      if (job.pause == Pause::validation_loss) {
        member.score_on_host(stream_);
        if (job.loss != math::given_gradient || job.validation.selection.count == 0)
          job.pause = Pause::time;
      }
      member.admitted = job.pause == Pause::time;
      if (!member.admitted) paused.push_back(run);
    }
  }

  const Stream stream_;
  std::deque<Stream> side_streams_;
  Courier courier_{stream_};
  Uploads uploads_{stream_};
  Memory memory_;
  std::vector<Job> jobs_;  // the host's copies, up to date between launches
  std::deque<Member> members_;
  Job* device_jobs_ = nullptr;
  Index* numbers_ = nullptr;
  double* histories_ = nullptr;
  std::vector<double> history_copy_;
  std::map<const StepFactors*, std::weak_ptr<Memory>> tables_;
  bool sound_ = true;
  Index tiles_ = 8;  // that a job may take in one launch
};

class CudaDevice : public Device {
 public:
  CudaDevice() {
    int driver = 0, count = 0, device = 0;
    cudaDriverGetVersion(&driver);
    if (driver == 0) throw std::runtime_error("no NVIDIA driver is installed");
    const cudaError_t counted = cudaGetDeviceCount(&count);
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
    check(cudaGetDevice(&device), "choosing a GPU");
    check(cudaGetDeviceProperties(&properties, device), "asking about the GPU");
    name_ = properties.name;
    if (properties.major < 8)
      throw std::runtime_error(name_ + " is older than compute capability 8.0");
  }

  std::string name() const override { return name_; }
  std::unique_ptr<Fleet> open(std::vector<Order> orders) const override {
    return std::make_unique<CudaFleet>(std::move(orders));
  }

 private:
  std::string name_;
};

}  // namespace
}  // namespace scarecrow::cuda

extern "C" __attribute__((visibility("default"))) scarecrow::Device* scarecrow_open_device() {
  return new scarecrow::cuda::CudaDevice;
}
