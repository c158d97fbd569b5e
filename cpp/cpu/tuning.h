// The CPU engine's blocking and threading constants. They assume a core with 64-byte cache lines,
// 32 KiB of L1, 512 KiB of L2, and two vector multiply-add units with a latency of four cycles.
// Work is counted in multiply-adds, of which such a core does some tens of billions a second.
//
// "Empirical" marks a value that the reason given bounds only roughly.
#pragma once

#include "core/index.h"

namespace scarecrow::cpu::tuning {

// ---- These decide how sums are grouped, so changing one may change a seeded run's bits. ----

// The micro-kernel's accumulators are 3 vectors by 8 rows with 32 registers, and 3 by 4 with 16.
// That is more than the 2 * 4 that hide the latency, and leaves a quarter of the registers for the
// three loaded vectors and a broadcast. (Only the width affects the bits.)
constexpr int max_tile_vectors = 3;
constexpr int micro_tile_height(int lanes) { return lanes == 16 ? 8 : 4; }

// The least work, about ten microseconds, that repays the cache misses of handing an item to
// another thread of an open region. Empirical.
constexpr Index grain_in_region = 500'000;
// The work of updating one parameter: a square root, a division and several streams. Empirical.
constexpr Index update_work = 16;

// A step by rows. A chunk writes a whole partial gradient, so it needs enough rows to repay that:
// at least one AVX-512 tile, and usually more (empirical). 64 chunks occupy 64 cores. A group is
// three AVX-512 tiles, between which the partial gradient stays in registers.
constexpr Index min_chunk_rows = 48, usual_chunk_rows = 64, max_chunks = 64, group_rows = 144;
// Weights, gradient and Adam's two planes of 2,048 parameters fill L1, so blocks would gain
// nothing. A partial gradient of 65,536 takes half of L2.
constexpr Index l1_parameters = 2048, max_partial_parameters = 1 << 16;

// A micro-batch takes a core about a tenth of a second, which keeps Ctrl-C prompt. By weights, 512
// rows of a block's operands stay in L2 and amortise adding to its gradient. By rows, 4,096 rows
// fill `max_chunks`, and the other bounds are empirical.
constexpr Index micro_batch_work = Index{1} << 31, max_rows_by_weights = 512;
constexpr Index min_rows_by_rows = max_chunks * usual_chunk_rows, max_rows_by_rows = 65536;
constexpr Index forward_micro_batch_work = Index{1} << 30, max_forward_tiles = 1024;

// A block of a weight gradient is about one grain of work, and 4 to 16 KiB: at most half of L1,
// which leaves the rest to its operands.
constexpr Index block_work = 600'000, min_block_weights = 1024, max_block_weights = 4096;
// Parameters in one item of an update or of the gradient's norm: 64 KiB of each plane, well in L2.
constexpr Index update_part = 16384;
// The weights' norm does far less with each, so its items are larger.
constexpr Index norm_part = 4 * update_part;
// Below this batch, packing the weights after each update costs more than bfloat16 saves.
// Empirical.
constexpr Index min_bfloat16_batch = 32;
// Terms of a sparse gradient in one item of its update or its norm. Each costs a few cache misses
// in every plane, so this is about a grain of work.
constexpr Index sparse_part = 256;

// SOAP does not precondition a side of a weight matrix that is longer than 512 and a bias. A side
// costs about as much as that many rows of the batch, so past this it would be most of a step. The
// layout of a saved optimizer depends on it.
constexpr Index max_preconditioned_side = 513;

// ---- These change only the speed. ----

// Other blocks, all empirical: units of a bias or gain, periodic features, and floats of an
// embedding table. The last is large because each such block scans every row of the batch.
constexpr Index vector_block = 256, periodic_block = 64, embedding_block = 16384;
// Rows of weights that are moved between panels and row-major order together. Empirical.
constexpr Index packed_rows = 16;
// The fewest parameters, 16 cache lines, for which a worker joins an update. Empirical.
constexpr Index min_update_part = 256;
// Opening a region may have to wake sleeping threads, which takes tens of microseconds. Empirical.
constexpr Index grain_to_open_region = 3'000'000;
// When there are too few tiles, a layer is cut into up to this many items a worker, so that
// stealing evens out their ends. The threads already spin, so a smaller grain pays. Empirical.
constexpr Index items_per_worker = 4, grain_in_layer = grain_in_region / 5;
// Loading weights bounds a pass of fewer rows, so it costs as much as this many. Empirical.
constexpr Index memory_bound_rows = 4;
// Inputs that are gathered before they are checked and packed: half of L1 in an AVX-512 tile.
constexpr Index gathered_columns = 96;
// The work of gathering one value from memory. Empirical.
constexpr Index gather_work = 16;

// The backward product prefetches weights this many neurons ahead: some hundreds of cycles, which
// is the latency of memory.
constexpr Index prefetch_neurons = 48;
// A sparse update prefetches the rows of this many terms ahead, for the same reason.
constexpr Index prefetch_terms = 8;
// Shuffled rows are prefetched if the inputs exceed 8 MiB of float32, a typical share of L3. They
// are fetched a batch ahead, or one AVX-512 tile ahead if a batch would crowd L2: at most 256 bytes
// of each row, since the hardware follows a longer one by itself.
constexpr Index cached_inputs = 1 << 21, max_prefetched_batch = 1024, prefetch_tile_rows = 48,
                prefetch_row_bytes = 256;

// A waiting thread spins for some microseconds, which covers a normal wait, and then yields.
// Before that, a leader looks through every worker's share.
constexpr int spins_before_sweep = 100, spins_before_yield = 400;
// Reading the clock would be a twentieth of the smallest step, so a session reads it only after
// this much work, counting a fixed overhead for each step. Empirical.
constexpr Index work_between_clock_reads = 10'000'000, step_overhead = 10'000;
// A run's turn on a thread that several share: long enough to amortise refilling the caches, and
// short enough to balance the last runs. Empirical.
constexpr double turn_seconds = 0.001;

// The Pacer, all empirical. Steps of over about a millisecond gain from a team wherever it runs. A
// timed lap needs enough steps and work to average out noise. After a trial that loses time, the
// next waits 150 times that loss, which keeps trials under 1% of the run.
constexpr Index max_paced_work = 50'000'000, min_lap_steps = 4, min_lap_work = 20'000'000;
constexpr double trial_backoff = 150, min_trial_interval = 0.002, max_trial_interval = 0.2;

}  // namespace scarecrow::cpu::tuning
