#include "tiled.h"

#include <utility>

#include "kernels/control.h"
#include "kernels/gather.h"
#include "kernels/squares.h"
#include "kernels/units.h"
#include "kernels/update.h"
#include "kernels/vectors.h"

namespace scarecrow::cuda {
namespace {

// Reads past the multiprocessor's cache, where a kernel that starts early may find an older job.
__device__ void fetch_job(const Job* original) {
  Threads::of_block().for_each(sizeof(Job) / sizeof(int4), [&](int at) {
    reinterpret_cast<int4*>(&shared_job())[at] =
        __ldcg(reinterpret_cast<const int4*>(original) + at);
  });
  __syncthreads();
}

// What is the same for every tile goes to a kernel as an argument, which it has at once.
struct Fixed {
  Job* job;
  Workspace work;
  bool follows_change;  // the kernel before changes the job

  // Every kernel but the plan's starts with this. It lets the next one start only when all before
  // it have ended, so a kernel that starts early may read what any but the last has written.
  __device__ Stage begin() const {
    if (!follows_change) fetch_job(job);
    await_earlier_kernel();
    release_next_kernel();
    if (follows_change) fetch_job(job);
    return {*job, work};
  }
};

__device__ auto squad_to_a_row(const Stage& stage, int squad_size) {
  return [rows = stage.rows, squad_size](const auto& body) {
    Squad::for_each(Threads::of_grid(), squad_size, rows, body);
  };
}

// Plans on a copy while the last tile's update is still running, in the hope that it is finite.
__global__ void plan_kernel(Job* original, Sums* row_sums) {
  const Threads threads = Threads::of_block();
  Job& job = shared_job();
  __threadfence();  // drops the older sums from the multiprocessor's cache
  fetch_job(original);
  fold_losses(job, row_sums, threads);
  __syncthreads();
  if (threads.index == 0) plan_tile(job, row_sums);
  await_earlier_kernel();
  release_next_kernel();
  const bool finite = !original->bad_update;
  __syncthreads();
  if (!finite && threads.index == 0) plan_tile(*original, row_sums);
  threads.for_each(finite ? sizeof(Job) / sizeof(int4) : 0, [&](int at) {
    reinterpret_cast<int4*>(original)[at] = reinterpret_cast<const int4*>(&job)[at];
  });
}

__global__ void gather_kernel(Fixed fixed, Buffer input) {
  const Stage stage = fixed.begin();
  const Job& job = stage.job;
  const Threads threads = Threads::of_grid();
  if (job.keeps_best) copy_plane(job, stage.work.weights, job.best, threads);
  if (job.task == Task::none) return;
  gather(stage, input, threads, stage.rows);
  find_coefficients(stage, threads.reversed());
}

__device__ bool goes_backward(const Job& job, int number) {
  return job.task == Task::learn && number >= job.pass.backward_until;
}

__global__ void forward_units_kernel(Fixed fixed, Operation layer, int, int squad_size) {
  const Stage stage = fixed.begin();
  if (stage.job.task == Task::none) return;
  forward_units(stage, layer, Threads::of_grid(), squad_to_a_row(stage, squad_size));
}

__global__ void backward_units_kernel(Fixed fixed, Operation layer, int number, int squad_size) {
  const Stage stage = fixed.begin();
  if (!goes_backward(stage.job, number)) return;
  backward_units(stage, layer, Threads::of_grid(), squad_to_a_row(stage, squad_size));
}

// The grid is sized for a full tile, so a short one leaves blocks over.
template <class Product, int Size>
__global__ void __launch_bounds__(square_threads, 1)
    product_kernel(Fixed fixed, Operation layer, int number) {
  const Stage stage = fixed.begin();
  constexpr bool forward = std::is_same_v<Product, ForwardProduct>;
  if (!(forward ? stage.job.task != Task::none : goes_backward(stage.job, number))) return;
  const Product product{stage, layer};
  if (static_cast<int>(blockIdx.x) >= Square<Size>::count(product.shape)) return;
  const Square<Size> square(product.shape, static_cast<int>(blockIdx.x));
  const auto take = product.taker();
  square.multiply(product);
  square.template hand_out<4>(take);
}

__global__ void judge_kernel(Fixed fixed, int squad_size) {
  const Stage stage = fixed.begin();
  if (stage.job.task != Task::none) judge(stage, squad_to_a_row(stage, squad_size));
}

// Takes one tile's share. If it completes the batch, it is used at once where that is safe.
template <int Count>
__device__ void take_gradient(const Stage& stage, int tensor, int place, Floats<Count> gradient) {
  const Job& job = stage.job;
  if (job.adds) gradient += Floats<Count>::load(stage.work.gradient + place);
  if (job.updates && !job.updates_later) return update(stage, tensor, place, gradient);
  gradient.store(stage.work.gradient + place);
}

constexpr int vector_squad = 8;

// A layer's blocks in the gradient's kernel: those for its matrix, or those for its vectors.
template <int Size>
SCARECROW_INLINE int gradient_blocks(const Operation& layer, bool vectors) {
  const Shape shape = GradientProduct::shape_of(layer, 1);
  if (!vectors) return layer.kind == Kind::dense ? Square<Size>::count(shape) : 0;
  return parts_of(vector_items(layer), square_threads / vector_squad);
}

__device__ void take_vector_gradients(const Stage& stage, const Operation& layer, Threads threads) {
  const int items = vector_items(layer);
  Squad::for_each(threads, vector_squad, items, [&](int item, Squad squad) {
    vector_gradients(stage, layer, math::smaller(item, items - 1), squad,
                     [&](int tensor, int place, float sum) {
                       if (item < items && squad.first == 0) {
                         take_gradient(stage, tensor, place, Floats<1>{sum});
                       }
                     });
  });
}

template <int Size>
__device__ void take_matrix_gradient(const Stage& stage, const Operation& layer, int number) {
  const GradientProduct product{stage, layer};
  const Square<Size> square(product.shape, number);
  square.multiply(product);
  const auto take = [&, tensor = layer.weights_tensor, first = static_cast<int>(layer.weights)](
                        int input, int neuron, auto sums) {
    take_gradient(stage, tensor, first + input * product.shape.width + neuron, sums);
  };
  product.shape.width % 4 == 0 ? square.template hand_out<4>(take)
                               : square.template hand_out<1>(take);
}

// Every layer's gradient and update in one launch, since one layer alone seldom fills a GPU. The
// vectors' blocks are short, so they come last.
template <int Size>
__global__ void __launch_bounds__(square_threads, 2)
    gradient_kernel(Fixed fixed, int matrix_blocks) {
  int block = static_cast<int>(blockIdx.x);
  const bool vectors = block >= matrix_blocks;
  if (vectors) block -= matrix_blocks;
  const Operation* layer = fixed.work.operations;
  while (block >= gradient_blocks<Size>(*layer, vectors)) {
    block -= gradient_blocks<Size>(*layer++, vectors);
  }
  const bool frozen = fixed.work.states[layer->weights_tensor].frozen;
  const Stage stage = fixed.begin();
  if (frozen || !stage.job.differentiates()) return;
  if (!vectors) return take_matrix_gradient<Size>(stage, *layer, block);
  take_vector_gradients(stage, *layer,
                        {block * square_threads + static_cast<int>(threadIdx.x),
                         gradient_blocks<Size>(*layer, true) * square_threads});
}

__device__ bool takes_step(const Job& job) { return job.updates && job.differentiates(); }

__global__ void square_kernel(Fixed fixed) {
  const Stage stage = fixed.begin();
  if (takes_step(stage.job)) square_gradient(stage, Threads::of_grid(), tiled_squares);
}

__global__ void clipping_scale_kernel(Fixed fixed) {
  const Stage stage = fixed.begin();
  if (takes_step(stage.job)) find_clipping_scale(stage, tiled_squares);
}

__global__ void update_kernel(Fixed fixed) {
  const Stage stage = fixed.begin();
  if (takes_step(stage.job)) update_plane(stage, Threads::of_grid());
}

class Launcher {
 public:
  Launcher(const Stream& stream, const Plan& plan, const Job& job, Job* on_device)
      : stream_(stream),
        plan_(plan),
        job_(job),
        on_device_(on_device),
        // A row's prediction must have the same bits however many rows come with it.
        usual_rows_(job.only_predicts ? most_tiled_rows : job.capacity) {}

  void plan(bool overlaps) {
    stream_.launch(plan_kernel, {1, 128, sizeof(Job), overlaps}, on_device_, job_.work.row_sums);
    changed_ = true;
  }

  void tile() {
    const std::vector<TensorState> all_learning(plan_.tensors.size());
    const bool learns = !job_.only_predicts && !plan_.tensors.empty();
    plan(learns);
    const int cells = gathered_groups(job_.pass, plan_.input().width) * job_.capacity;
    // One more warp finds the coefficients.
    over(most(cells + warp_size, job_.best ? job_.plane_size / 16 : 0), gather_kernel,
         plan_.input());
    for (int number = 0; number < job_.pass.forward_count; ++number) {
      operation<ForwardProduct>(number, forward_units_kernel);
    }
    const int squad = squad_size(job_.pass.judged.width);
    over(job_.capacity * squad, judge_kernel, squad);
    changed_ = true;
    if (!learns) return;
    for (int number = job_.pass.forward_count - 1; number >= backward_until(plan_, all_learning);
         --number) {
      operation<BackwardProduct>(number, backward_units_kernel);
    }
    gradients();
    if (job_.clips()) {
      over(tiled_squares, square_kernel);
      over(warp_size, clipping_scale_kernel);
      changed_ = true;
    }
    if (job_.updates_later) over(job_.plane_size / 4, update_kernel);
  }

 private:
  template <class... Rest>
  void launch(void (*kernel)(Fixed, Rest...), Index blocks, int threads, Index bytes, bool overlaps,
              std::type_identity_t<Rest>... rest) {
    stream_.launch(kernel, {blocks, threads, Index{sizeof(Job)} + bytes, overlaps},
                   Fixed{on_device_, job_.work, std::exchange(changed_, false)}, rest...);
  }

  // Small blocks, to spread few items over many multiprocessors.
  template <class... Rest>
  void over(Index items, void (*kernel)(Fixed, Rest...), std::type_identity_t<Rest>... rest) {
    constexpr int threads = 64;
    launch(kernel, least(divide_up(items, threads), 4096), threads, 0, true, rest...);
  }

  // Small squads read whole sectors, and large ones finish a row sooner.
  int squad_size(Index width) const { return width > 8 && usual_rows_ < 2048 ? warp_size : 8; }

  // Calls `body` with the largest size of square that fills a GPU: larger ones read less memory.
  template <class Count, class Body>
  static void with_size(const Count& count, const Body& body) {
    using Large = std::integral_constant<int, 64>;
    using Middling = std::integral_constant<int, 32>;
    if (count(Large{}) >= 100) return body(Large{});
    count(Middling{}) >= 60 ? body(Middling{}) : body(std::integral_constant<int, 16>{});
  }

  template <class Product>
  void operation(int number, void (*units_kernel)(Fixed, Operation, int, int)) {
    const Operation& layer = plan_.operations[number];
    if (layer.kind != Kind::dense) {
      const int squad = squad_size(layer.output.width);
      return over(
          job_.capacity * (rowwise::goes_by_row(layer) ? squad : divide_up(layer.output.width, 4)),
          units_kernel, layer, number, squad);
    }
    with_size([&](auto size) { return Square<size>::count(Product::shape_of(layer, usual_rows_)); },

              [&](auto size) {
                launch(product_kernel<Product, size>,
                       Square<size>::count(Product::shape_of(layer, job_.capacity)), square_threads,
                       Square<size>::shared_bytes, size < 64, layer, number);
              });
  }

  void gradients() {
    const auto blocks = [&](auto size, bool vectors = false) {
      int count = 0;
      for (const Operation& layer : plan_.operations)
        count += gradient_blocks<size>(layer, vectors);
      return count;
    };
    with_size(blocks, [&](auto size) {
      launch(gradient_kernel<size>, blocks(size) + blocks(size, true), square_threads,
             Square<size>::shared_bytes, true, blocks(size));
    });
  }

  const Stream& stream_;
  const Plan& plan_;
  const Job& job_;
  Job* const on_device_;
  const int usual_rows_;  // what the sizes of squares and squads are chosen for
  bool changed_ = true;   // whether the last kernel changes the job
};

}  // namespace

void TiledRun::take_tiles(const Stream& stream, Index tiles) {
  const auto launch_all = [&] {
    for (Index tile = 0; tile < tiles; ++tile) Launcher(stream, plan_, job_, on_device_).tile();
  };
  if (tiles < graph_tiles) return launch_all();
  if (!graph_) graph_ = stream.record(launch_all);
  stream.replay(graph_);
}

void TiledRun::close_tile(const Stream& stream) const {
  Launcher(stream, plan_, job_, on_device_).plan(false);
}

}  // namespace scarecrow::cuda
