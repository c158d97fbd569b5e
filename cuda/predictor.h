// Prediction: the weights stay on the device, and rows come and go a tile at a time.
#pragma once

#include "staging.h"
#include "tiled.h"
#include "uploads.h"

namespace scarecrow::cuda {

class CudaPredictor : public Predictor {
 public:
  CudaPredictor(const Plan& plan, const StateSnapshot& snapshot, Index rows) : plan_(plan) {
    // Each tile costs a round trip to the host, so a narrow network's grows to 64 MiB.
    const Index features = plan.predicting_features;
    const Index tile_rows =
        min(max(max_tiled_rows, (1 << 24) / features), max_tile_floats / features);
    run_.set_capacity(min(rows, max(1, tile_rows)));
    run_.task = Task::preview;
    run_.pass = forward_pass(plan, {});
    run_.pass.loss_input = {plan.output()};
    run_.loop.reduction.outputs = plan.output().width;
    memory_ = allocate(place_buffers(nullptr));
    place_buffers(memory_.get());
    StagingBuffer staging(stream_);
    staging.send(run_.work.weights, snapshot.planes[Plane::weights].data(), plan.plane_size);
    run_.pass.input_scaling = input_scaling_.send(staging, snapshot.input_scaling);
    run_.pass.target_scaling = target_scaling_.send(staging, snapshot.target_scaling);
    staging.flush();
  }

  Index predict(const Matrix& inputs, float* outputs) override {
    Matrix tile = inputs;
    tile.rows = run_.rows = static_cast<int>(min(inputs.rows, run_.capacity));
    run_.pass.data.inputs = upload_matrix(stream_, tile, inputs_);
    stream_.upload(on_device_, &run_, 1);
    TiledRun{plan_, run_, on_device_}.predict(stream_);
    stream_.download(outputs, run_.batch_outputs, tile.rows * plan_.output().width);
    return tile.rows;
  }

 private:
  // Returns the bytes in all.
  Index place_buffers(void* start) {
    Arena arena(start);
    on_device_ = arena.take<RunState>(1);
    run_.pass.parameters = run_.work.weights = arena.take<float>(plan_.plane_size);
    input_scaling_ = {arena, plan_.input().width};
    target_scaling_ = {arena, plan_.output().width};
    inputs_ = arena.take<double>(run_.capacity * plan_.input().width);
    run_.batch_outputs = arena.take<float>(run_.capacity * plan_.output().width);
    arena.skip_to_line();
    run_.work.features = arena.take<float>(plan_.predicting_features * run_.work.stride);
    return arena.used();
  }

  RunState run_;
  const Plan& plan_;
  const Stream stream_;
  Memory memory_;
  RunState* on_device_ = nullptr;
  void* inputs_ = nullptr;  // of any element type
  ScalingBuffer input_scaling_, target_scaling_;
};

}  // namespace scarecrow::cuda
