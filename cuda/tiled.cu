#include "tiled.h"

#include <utility>

#include "kernels/control.h"
#include "kernels/gather.h"
#include "kernels/global_gemm.h"
#include "kernels/operations.h"
#include "kernels/update.h"
#include "kernels/vector_gradients.h"

namespace scarecrow::cuda {
namespace {

// Bypasses L1, where a kernel that starts early may find a stale copy of the run's state.
__device__ void fetch_state(const RunState* original) {
  Threads::of_block().for_each(sizeof(RunState) / sizeof(int4), [&](int at) {
    reinterpret_cast<int4*>(&shared_state())[at] =
        __ldcg(reinterpret_cast<const int4*>(original) + at);
  });
  __syncthreads();
}

// What is the same for every tile is a kernel argument, which needs no load from global memory.
struct Fixed {
  RunState* run;
  Workspace work;
  bool follows_change;  // the kernel before changes the run

  // Every kernel but the plan's starts with this. It lets the next one start only when all before
  // it have ended, so a kernel that starts early may read what any but the last has written.
  __device__ Context begin() const {
    if (!follows_change) fetch_state(run);
    await_earlier_kernel();
    release_next_kernel();
    if (follows_change) fetch_state(run);
    // Only the weights' plane changes, when a run validates their average.
    Workspace current = work;
    current.weights = shared_state().work.weights;
    return {*run, current};
  }
};

__device__ auto subwarp_per_row(const Context& ctx, int subwarp_size) {
  return [rows = ctx.rows, subwarp_size](const auto& body) {
    Subwarp::for_each(Threads::of_grid(), subwarp_size, rows, body);
  };
}

// Plans speculatively, on a copy, while the last tile's update is still running. If that turns out
// not to be finite, it plans again.
__global__ void plan_kernel(RunState* original, Sums* row_sums) {
  const Threads threads = Threads::of_block();
  RunState& run = shared_state();
  __threadfence();  // drops the older sums from the multiprocessor's cache
  fetch_state(original);
  fold_losses(run, row_sums, threads);
  __syncthreads();
  if (threads.index == 0) plan_tile(run, row_sums);
  await_earlier_kernel();
  release_next_kernel();
  const bool finite = !original->non_finite_update;
  __syncthreads();
  if (!finite && threads.index == 0) plan_tile(*original, row_sums);
  threads.for_each(finite ? sizeof(RunState) / sizeof(int4) : 0, [&](int at) {
    reinterpret_cast<int4*>(original)[at] = reinterpret_cast<const int4*>(&run)[at];
  });
}

__global__ void gather_kernel(Fixed fixed, Buffer input) {
  const Context ctx = fixed.begin();
  const RunState& run = ctx.run;
  const Threads threads = Threads::of_grid();
  if (run.keeps_best) copy_plane(run, run.average ? run.average : run.trained, run.best, threads);
  if (run.task == Task::none) return;
  gather(ctx, input, threads, ctx.rows);
  find_coefficients(ctx, threads.reversed());
}

__device__ bool goes_backward(const RunState& run, int number) {
  return run.task == Task::train && number >= run.pass.backward_until;
}

__global__ void forward_kernel(Fixed fixed, Operation layer, int, int subwarp_size) {
  const Context ctx = fixed.begin();
  if (ctx.run.task == Task::none) return;
  forward_elementwise(ctx, layer, Threads::of_grid(), subwarp_per_row(ctx, subwarp_size));
}

__global__ void backward_kernel(Fixed fixed, Operation layer, int number, int subwarp_size) {
  const Context ctx = fixed.begin();
  if (!goes_backward(ctx.run, number)) return;
  backward_elementwise(ctx, layer, Threads::of_grid(), subwarp_per_row(ctx, subwarp_size));
}

// The grid is sized for a full tile, so a short one leaves blocks over.
template <class Product, int Size>
__global__ void __launch_bounds__(gemm_threads, 1)
    product_kernel(Fixed fixed, Operation layer, int number) {
  const Context ctx = fixed.begin();
  constexpr bool forward = std::is_same_v<Product, ForwardProduct>;
  if (!(forward ? ctx.run.task != Task::none : goes_backward(ctx.run, number))) return;
  const Product product{ctx, layer};
  if (static_cast<int>(blockIdx.x) >= BlockTile<Size>::count(product.shape)) return;
  BlockTile<Size> tile(product.shape, static_cast<int>(blockIdx.x));
  const auto take = product.epilogue();
  tile.multiply(product);
  tile.template run_epilogue<4>(take);
}

__global__ void loss_kernel(Fixed fixed, int subwarp_size) {
  const Context ctx = fixed.begin();
  if (ctx.run.task != Task::none) loss_and_metrics(ctx, subwarp_per_row(ctx, subwarp_size));
}

// Takes one tile's term of a gradient. If that completes the batch, it updates at once where safe.
template <int Count>
__device__ void take_gradient(const Context& ctx, int tensor, int place, Floats<Count> gradient) {
  const RunState& run = ctx.run;
  if (run.adds) gradient += Floats<Count>::load(ctx.work.gradient + place);
  if (run.updates && !run.updates_later) return update(ctx, tensor, place, gradient);
  gradient.store(ctx.work.gradient + place);
}

constexpr int vector_subwarp = 8;

// A layer's blocks in the gradient's kernel: those for its matrix, or those for its vectors.
template <int Size>
SCARECROW_INLINE int gradient_blocks(const Operation& layer, bool vectors) {
  const Shape shape = GradientProduct::shape_of(layer, 1);
  if (!vectors) return layer.kind == Kind::dense ? BlockTile<Size>::count(shape) : 0;
  return parts_of(vector_items(layer), gemm_threads / vector_subwarp);
}

__device__ void take_vector_gradients(const Context& ctx, const Operation& layer, Threads threads) {
  const int items = vector_items(layer);
  Subwarp::for_each(threads, vector_subwarp, items, [&](int item, Subwarp subwarp) {
    const auto take = [&](int tensor, int place, float sum) {
      if (item < items && subwarp.first == 0) take_gradient(ctx, tensor, place, Floats<1>{sum});
    };
    vector_gradients(ctx, layer, math::minimum(item, items - 1), subwarp, take);
  });
}

template <int Size>
__device__ void take_matrix_gradient(const Context& ctx, const Operation& layer, int number) {
  const GradientProduct product{ctx, layer};
  BlockTile<Size> tile(product.shape, number);
  tile.multiply(product);
  const auto take = [&, tensor = layer.weights_tensor, first = static_cast<int>(layer.weights)](
                        int input, int neuron, auto sums) {
    take_gradient(ctx, tensor, first + input * product.shape.width + neuron, sums);
  };
  product.shape.width % 4 == 0 ? tile.template run_epilogue<4>(take)
                               : tile.template run_epilogue<1>(take);
}

// Every layer's gradient and update in one launch, since one layer alone seldom fills a GPU. The
// vectors' blocks are short, so they come last.
template <int Size>
__global__ void __launch_bounds__(gemm_threads, 2) gradient_kernel(Fixed fixed, int matrix_blocks) {
  int block = static_cast<int>(blockIdx.x);
  const bool vectors = block >= matrix_blocks;
  if (vectors) block -= matrix_blocks;
  const Operation* layer = fixed.work.operations;
  while (block >= gradient_blocks<Size>(*layer, vectors)) {
    block -= gradient_blocks<Size>(*layer++, vectors);
  }
  const bool frozen = fixed.work.tensor_states[layer->weights_tensor].frozen;
  const Context ctx = fixed.begin();
  if (frozen || !ctx.run.differentiates()) return;
  if (!vectors) return take_matrix_gradient<Size>(ctx, *layer, block);
  take_vector_gradients(ctx, *layer,
                        {block * gemm_threads + static_cast<int>(threadIdx.x),
                         gradient_blocks<Size>(*layer, true) * gemm_threads});
}

__device__ bool takes_step(const RunState& run) { return run.updates && run.differentiates(); }

__global__ void square_kernel(Fixed fixed) {
  const Context ctx = fixed.begin();
  if (takes_step(ctx.run)) square_gradient(ctx, Threads::of_grid(), tiled_squares);
}

__global__ void clipping_scale_kernel(Fixed fixed) {
  const Context ctx = fixed.begin();
  if (takes_step(ctx.run)) find_clipping_scale(ctx, tiled_squares);
}

__global__ void update_kernel(Fixed fixed) {
  const Context ctx = fixed.begin();
  if (takes_step(ctx.run)) update_plane(ctx, Threads::of_grid());
}

class Launcher {
 public:
  Launcher(const Stream& stream, const TiledRun& of, int usual_rows)
      : stream_(stream),
        plan_(of.plan),
        run_(of.run),
        on_device_(of.on_device),
        usual_rows_(usual_rows) {}

  void plan(bool overlaps) {
    stream_.launch(plan_kernel, {1, 128, sizeof(RunState), overlaps}, on_device_,
                   run_.work.row_sums);
    changed_ = true;
  }

  void forward() {
    const int cells = gathered_groups(run_.pass, plan_.input().width) * run_.capacity;
    // One more warp finds the coefficients.
    over(max(cells + warp_size, run_.best ? run_.plane_size / 16 : 0), gather_kernel,
         plan_.input());
    for (int number = 0; number < run_.pass.forward_count; ++number) {
      operation<ForwardProduct>(number, forward_kernel);
    }
    const int subwarp = subwarp_size(run_.pass.loss_input.width);
    over(run_.capacity * subwarp, loss_kernel, subwarp);
    changed_ = true;
  }

  void tile() {
    const std::vector<TensorState> unfrozen(plan_.tensors.size());
    plan(!unfrozen.empty());
    forward();
    if (unfrozen.empty()) return;
    for (int number = run_.pass.forward_count - 1; number >= backward_until(plan_, unfrozen);
         --number) {
      operation<BackwardProduct>(number, backward_kernel);
    }
    gradients();
    if (run_.clips()) {
      over(tiled_squares, square_kernel);
      over(warp_size, clipping_scale_kernel);
      changed_ = true;
    }
    if (run_.updates_later) over(run_.plane_size / 4, update_kernel);
  }

 private:
  template <class... Rest>
  void launch(void (*kernel)(Fixed, Rest...), Index blocks, int threads, Index bytes, bool overlaps,
              std::type_identity_t<Rest>... rest) {
    stream_.launch(kernel, {blocks, threads, Index{sizeof(RunState)} + bytes, overlaps},
                   Fixed{on_device_, run_.work, std::exchange(changed_, false)}, rest...);
  }

  // Small blocks, to spread few items over many multiprocessors.
  template <class... Rest>
  void over(Index items, void (*kernel)(Fixed, Rest...), std::type_identity_t<Rest>... rest) {
    constexpr int threads = 64;
    launch(kernel, min(divide_up(items, threads), 4096), threads, 0, true, rest...);
  }

  // Small subwarps read whole sectors, and large ones finish a row sooner.
  int subwarp_size(Index width) const { return width > 8 && usual_rows_ < 2048 ? warp_size : 8; }

  // Calls `body` with the largest block tile that fills a GPU: larger ones read less memory.
  template <class Count, class Body>
  static void with_size(const Count& count, const Body& body) {
    using Large = std::integral_constant<int, 64>;
    using Medium = std::integral_constant<int, 32>;
    static_assert(sizeof(RunState) + BlockTile<64>::shared_bytes(true) <= max_shared_bytes);
    if (count(Large{}) >= 100) return body(Large{});
    count(Medium{}) >= 60 ? body(Medium{}) : body(std::integral_constant<int, 16>{});
  }

  template <class Product>
  void operation(int number, void (*other_kernel)(Fixed, Operation, int, int)) {
    const Operation& layer = plan_.operations[number];
    if (layer.kind != Kind::dense) {
      const int subwarp = subwarp_size(layer.output.width);
      return over(run_.capacity * (layer.is_rowwise() ? subwarp : divide_up(layer.output.width, 4)),
                  other_kernel, layer, number, subwarp);
    }
    with_size(
        [&](auto size) { return BlockTile<size>::count(Product::shape_of(layer, usual_rows_)); },
        [&](auto size) {
          launch(product_kernel<Product, size>,
                 BlockTile<size>::count(Product::shape_of(layer, run_.capacity)), gemm_threads,
                 BlockTile<size>::shared_bytes(uses_tensor_cores(run_, layer)), size < 64, layer,
                 number);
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
      launch(gradient_kernel<size>, blocks(size) + blocks(size, true), gemm_threads,
             BlockTile<size>::shared_bytes(run_.bfloat16), true, blocks(size));
    });
  }

  const Stream& stream_;
  const Plan& plan_;
  const RunState& run_;
  RunState* const on_device_;
  const int usual_rows_;  // what the sizes of block tiles and subwarps are chosen for
  bool changed_ = true;   // whether the last kernel changes the run
};

}  // namespace

void TiledRun::take_tiles(const Stream& stream, Index tiles) {
  const auto launch_all = [&] {
    for (Index tile = 0; tile < tiles; ++tile) Launcher(stream, *this, run.capacity).tile();
  };
  if (tiles < graph_tiles) return launch_all();
  if (!graph) graph = stream.record(launch_all);
  stream.replay(graph);
}

void TiledRun::close_tile(const Stream& stream) const {
  Launcher(stream, *this, run.capacity).plan(false);
}

// A row's prediction must have the same bits however many rows come with it.
void TiledRun::predict(const Stream& stream) const {
  Launcher(stream, *this, max_tiled_rows).forward();
}

}  // namespace scarecrow::cuda
