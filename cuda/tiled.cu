#include "tiled.h"

#include "kernels/control.h"
#include "kernels/products.h"

namespace scarecrow::cuda {
namespace {

// Large squares reuse their operands twice as well, but only if there are enough to fill a GPU.
constexpr Index enough_large_squares = 120;

__global__ void plan_kernel(Job* job) { plan_tile(*job); }

__global__ void gather_kernel(Job* job) {
  if (job->keeps_best) copy_plane(*job, job->work.weights, job->best, Threads::of_grid());
  if (job->task != Task::none) gather(*job, Threads::of_grid());
}

__device__ bool goes_backward(const Job& job, int number) {
  return job.differentiates && number >= job.pass.backward_until;
}

__global__ void forward_units_kernel(Job* job, int number) {
  if (job->task != Task::none)
    forward_units(*job, job->pass.operations[number], Threads::of_grid());
}

__global__ void backward_units_kernel(Job* job, int number) {
  if (goes_backward(*job, number))
    backward_units(*job, job->pass.operations[number], Threads::of_grid());
}

// The grid is sized for a full tile, so a short one leaves blocks over.
template <class Product, int Span>
__global__ void __launch_bounds__(tiled_threads) product_kernel(Job* job, int number) {
  constexpr bool forward = std::is_same_v<Product, ForwardProduct>;
  if (!(forward ? job->task != Task::none : goes_backward(*job, number))) return;
  const Product product{*job, job->pass.operations[number]};
  if (blockIdx.x < Square<Span>::count(product.shape)) Square<Span>::multiply(product, blockIdx.x);
}

__global__ void judge_kernel(Job* job) {
  if (job->task != Task::none) judge(*job, Threads::of_grid());
}

__global__ void weigh_kernel(Job* job) { weigh_losses(*job); }

template <int Span>
SCARECROW_INLINE Index gradient_blocks(const Operation& layer) {
  if (layer.kind == Kind::dense) return Square<Span>::count(GradientProduct::shape_of(layer, 1));
  return layer.kind == Kind::layer_norm ? divide_up(layer.output.width, tiled_threads) : 0;
}

// Every layer's gradient and update in one launch, since one layer alone seldom fills a GPU.
template <int Span>
__global__ void __launch_bounds__(tiled_threads) gradient_kernel(Job* job) {
  if (!job->differentiates) return;
  const Operation* layer = job->pass.operations;
  Index block = blockIdx.x;
  while (block >= gradient_blocks<Span>(*layer)) block -= gradient_blocks<Span>(*layer++);
  if (job->states[layer->weights_tensor].frozen) return;
  if (layer->kind == Kind::dense)
    return Square<Span>::multiply(GradientProduct{*job, *layer}, block);
  layer_norm_gradient(
      *job, *layer,
      {block * tiled_threads + threadIdx.x, gradient_blocks<Span>(*layer) * tiled_threads});
}

__global__ void square_kernel(Job* job) {
  if (job->updates) square_gradient(*job, Threads::of_grid());
}

__global__ void clipping_scale_kernel(Job* job) {
  if (job->updates) find_clipping_scale(*job, tiled_squares);
}

__global__ void update_clipped_kernel(Job* job) {
  if (job->updates) update_clipped(*job, Threads::of_grid());
}

class Launcher {
 public:
  Launcher(const Stream& stream, const Plan& plan, const Job& job, Job* on_device)
      : stream_(stream), plan_(plan), job_(job), on_device_(on_device) {}

  void launch_all() const {
    stream_.launch(plan_kernel, 1, 1, 0, on_device_);
    const Index cells = (divide_up(plan_.input().width, gathered_columns) + 1) * job_.capacity;
    over(most(cells, job_.best ? job_.plane_size / 16 : 0), gather_kernel);
    for (int number = 0; number < job_.pass.forward_count; ++number) {
      operation<ForwardProduct>(number, forward_units_kernel);
    }
    over(job_.capacity, judge_kernel);
    if (job_.only_predicts) return;
    stream_.launch(weigh_kernel, 1, 64, 0, on_device_);
    for (int number = job_.pass.forward_count - 1; number > 0; --number) {
      operation<BackwardProduct>(number, backward_units_kernel);
    }
    all_gradient_blocks<4>() >= enough_large_squares ? gradients<4>() : gradients<2>();
    if (!job_.clips()) return;
    over(tiled_squares, square_kernel);
    stream_.launch(clipping_scale_kernel, 1, 32, 0, on_device_);
    over(job_.plane_size, update_clipped_kernel);
  }

 private:
  // Small blocks, to spread few items over many multiprocessors.
  template <class... Rest>
  void over(Index items, void (*kernel)(Job*, Rest...), Rest... rest) const {
    constexpr int threads = 64;
    stream_.launch(kernel, least(divide_up(items, threads), 4096), threads, 0, on_device_, rest...);
  }

  template <class Product>
  void operation(int number, void (*units_kernel)(Job*, int)) const {
    const Operation& layer = plan_.operations[number];
    if (layer.kind != Kind::dense) {
      return over(job_.capacity * (couples_units(layer) ? 1 : layer.output.width), units_kernel,
                  number);
    }
    const Shape shape = Product::shape_of(layer, job_.capacity);
    Square<4>::count(shape) >= enough_large_squares ? product<Product, 4>(shape, number)
                                                    : product<Product, 2>(shape, number);
  }

  template <class Product, int Span>
  void product(Shape shape, int number) const {
    stream_.launch(product_kernel<Product, Span>, Square<Span>::count(shape), tiled_threads,
                   sizeof(typename Square<Span>::Shared), on_device_, number);
  }

  template <int Span>
  Index all_gradient_blocks() const {
    Index blocks = 0;
    for (const Operation& layer : plan_.operations) blocks += gradient_blocks<Span>(layer);
    return blocks;
  }

  template <int Span>
  void gradients() const {
    if (const Index blocks = all_gradient_blocks<Span>()) {
      stream_.launch(gradient_kernel<Span>, blocks, tiled_threads,
                     sizeof(typename Square<Span>::Shared), on_device_);
    }
  }

  const Stream& stream_;
  const Plan& plan_;
  const Job& job_;
  Job* const on_device_;
};

}  // namespace

Graph record_tiled(const Stream& stream, const Plan& plan, const Job& job, Job* on_device) {
  return stream.record([&] { Launcher(stream, plan, job, on_device).launch_all(); });
}

}  // namespace scarecrow::cuda
