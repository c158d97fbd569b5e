// Prediction: the weights stay on the device, and rows come and go a tile at a time.
#pragma once

#include "staging.h"
#include "tiled.h"
#include "uploads.h"

namespace scarecrow::cuda {

class CudaPredictor : public Predictor {
 public:
  CudaPredictor(const Plan& plan, const StateSnapshot& snapshot) : plan_(plan) {
    ScalingBuffer input_scaling, target_scaling;
    prototype_.task = Task::preview;
    prototype_.pass = forward_pass(plan, {});
    prototype_.pass.loss_input = {plan.output()};
    prototype_.loop.reduction.outputs = plan.output().width;
    weights_ = allocate_parts([&](Arena& arena) {
      prototype_.pass.parameters = prototype_.work.weights = arena.take<float>(plan.plane_size);
      input_scaling = {arena, plan.input().width};
      target_scaling = {arena, plan.output().width};
    });
    const Stream stream;
    StagingBuffer staging(stream);
    staging.send(prototype_.work.weights, snapshot.planes[Plane::weights].data(), plan.plane_size);
    prototype_.pass.input_scaling = input_scaling.send(staging, snapshot.input_scaling);
    prototype_.pass.target_scaling = target_scaling.send(staging, snapshot.target_scaling);
    staging.flush();
    stream.wait();
  }

  Index predict(const Matrix& inputs, float* outputs, bool bfloat16) const override {
    // Each tile costs a round trip to the host, so a narrow network's grows to 64 MiB.
    const Index features = plan_.predicting_features;
    const Index max_rows =
        min(max(max_tiled_rows, (1 << 24) / features), max_tile_floats / features);
    Matrix tile = inputs;
    RunState run = prototype_, *on_device = nullptr;
    run.set_capacity(tile.rows = min(inputs.rows, max(1, max_rows)));
    run.rows = run.capacity;
    run.bfloat16 = bfloat16;
    char* cells = nullptr;
    const Memory scratch = allocate_parts([&](Arena& arena) {
      on_device = arena.take<RunState>(1);
      cells = arena.take<char>(tile.rows * tile.packed_row_bytes());
      run.batch_outputs = arena.take<float>(tile.rows * plan_.output().width);
      arena.skip_to_line();
      run.work.features = arena.take<float>(features * run.work.stride);
    });
    const Stream stream;
    run.pass.data.inputs = upload_matrix(stream, tile, cells);
    stream.upload(on_device, &run, 1);
    TiledRun{plan_, run, on_device}.predict(stream);
    stream.download(outputs, run.batch_outputs, tile.rows * plan_.output().width);
    return tile.rows;
  }

 private:
  RunState prototype_;  // all that is the same for every call
  const Plan& plan_;
  Memory weights_;
};

}  // namespace scarecrow::cuda
