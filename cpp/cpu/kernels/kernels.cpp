// Compiled once per instruction set, with SCARECROW_KERNELS set to its name. Everything but the
// table of functions has internal linkage, so the linker cannot mix up two instruction sets.
#include "cpu/kernels/batch_statistics.h"
#include "cpu/kernels/gradient.h"
#include "cpu/kernels/linear_algebra.h"
#include "cpu/kernels/operations.h"
#include "cpu/kernels/sparse_gradient.h"
#include "cpu/kernels/transfer.h"
#include "cpu/kernels/update.h"

#define SCARECROW_TEXT_OF(name) #name
#define SCARECROW_TEXT(name) SCARECROW_TEXT_OF(name)

namespace scarecrow::cpu {

extern const Kernels SCARECROW_KERNELS;
const Kernels SCARECROW_KERNELS{.name = SCARECROW_TEXT(SCARECROW_KERNELS),
                                .lanes = lanes,
                                .gather = gather,
                                .forward = forward,
                                .backward = backward,
                                .loss_and_metrics = loss_and_metrics,
                                .scatter = scatter,
                                .gradient = gradient,
                                .sparse_gradient = sparse_gradient,
                                .update = update,
                                .update_rows = update_rows,
                                .pack_weights = pack_weights,
                                .sum_squares = sum_squares,
                                .sum_row_squares = sum_row_squares,
                                .batch_statistics = batch_statistics,
                                .multiply = multiply,
                                .transpose = transpose_padded,
                                .orthonormalise = orthonormalise,
                                .adam_direction = adam_direction,
                                .run_peak_loop = run_peak_loop};

}  // namespace scarecrow::cpu
