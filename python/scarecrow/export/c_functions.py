"""The C that a header is made from. In each, `$` stands for the model's name."""

import json
import re

import numpy as np


def commented(names: str | list[str]) -> str:
    """Return JSON in which nothing can end a comment, or start a trigraph."""
    return re.sub(r"[*?$]", lambda found: f"\\u{ord(found[0]):04x}", json.dumps(names))


def float_literal(value: float | np.float32) -> str:
    """Return the shortest that gives this float32."""
    return np.format_float_scientific(np.float32(value), trim="0") + "f"


def initialiser(literals: list[str], per_line: int) -> str:
    """Return the braces that fill an array."""
    lines = (", ".join(literals[at : at + per_line]) for at in range(0, len(literals), per_line))
    return "{\n  " + ",\n  ".join(lines) + "}"


# Expressions in a float `x`, and the layer's parameter `a`.
ACTIVATIONS = {
    "relu": "x < 0.0f ? 0.0f : x",
    "tanh": "tanhf(x)",
    "sigmoid": "1.0f / (1.0f + expf(-x))",
    "leaky_relu": "x > 0.0f ? x : {a} * x",
    "elu": "x > 0.0f ? x : {a} * expm1f(x)",
    "selu": "1.05070099f * (x > 0.0f ? x : 1.67326324f * expm1f(x))",
    "gelu": "0.5f * x * erfcf(-0.707106781f * x)",
    "silu": "x / (1.0f + expf(-x))",
    "mish": "x * tanhf(log1pf(expf(x)))",
    "softplus": "fmaxf(x, 0.0f) + log1pf(expf(-fabsf(x)))",
    "exponential": "expf(x)",
}

# Counts are long, since an int may have only 16 bits.
FUNCTIONS = {
    "dense": """
/* weights is [neurons][inputs]. bias may be null. */
static inline void $_dense(const float *x, float *y, long inputs, long neurons,
    const float *weights, const float *bias) {
  for (long neuron = 0; neuron < neurons; ++neuron, weights += inputs) {
    float sum = bias ? bias[neuron] : 0.0f;
    for (long i = 0; i < inputs; ++i) sum += x[i] * weights[i];
    y[neuron] = sum;
  }
}""",
    "quantized": """
/* weights is [neurons][inputs]. whole has room for the inputs. zero_points may be null. */
static inline void $_quantized(const float *x, float *y, long inputs, long neurons,
    unsigned char *whole, const signed char *weights, const float *scales, const float *bias,
    const float *factors, const float *zero_points) {
  for (long i = 0; i < inputs; ++i) {
    const float shifted = x[i] * factors[i] + (zero_points ? zero_points[i] : 0.0f);
    whole[i] = (unsigned char)lrintf(fminf(fmaxf(shifted, 0.0f), 127.0f));
  }
  for (long neuron = 0; neuron < neurons; ++neuron, weights += inputs) {
    long sum = 0;
    for (long i = 0; i < inputs; ++i) sum += whole[i] * weights[i];
    y[neuron] = (float)sum * scales[neuron] + bias[neuron];
  }
}""",
    "log_softmax": """
static inline void $_log_softmax(const float *x, float *y, long count) {
  float top = x[0], total = 0.0f;
  for (long i = 1; i < count; ++i) top = fmaxf(top, x[i]);
  for (long i = 0; i < count; ++i) total += expf(x[i] - top);
  total = logf(total);
  for (long i = 0; i < count; ++i) y[i] = x[i] - top - total;
}""",
    "layer_norm": """
static inline void $_layer_norm(const float *x, float *y, long count, float epsilon,
    const float *gain, const float *bias) {
  float mean = 0.0f, squares = 0.0f, factor;
  for (long i = 0; i < count; ++i) mean += x[i];
  mean /= (float)count;
  for (long i = 0; i < count; ++i) squares += (x[i] - mean) * (x[i] - mean);
  factor = 1.0f / sqrtf(squares / (float)count + epsilon);
  for (long i = 0; i < count; ++i) y[i] = (x[i] - mean) * factor * gain[i] + bias[i];
}""",
    "periodic": """
/* weights is [columns][waves][2 + width]: a frequency, a phase, and a row of the mixing. */
static inline void $_periodic(const float *x, float *y, long inputs, long columns, long waves,
    long width, const float *weights) {
  for (long column = 0; column < columns; ++column, y += width) {
    for (long i = 0; i < width; ++i) y[i] = 0.0f;
    for (long wave = 0; wave < waves; ++wave, weights += 2 + width) {
      const float turns = weights[0] * x[column] + weights[1];
      const float value = cosf(6.28318531f * (turns - roundf(turns)));
      for (long i = 0; i < width; ++i) y[i] += value * weights[2 + i];
    }
  }
  for (long i = 0; i < inputs; ++i) y[i] = x[i];
}""",
    "embedding": """
/* The last columns are levels. One that the table lacks gives zeros. */
static inline void $_embedding(const float *x, float *y, long inputs, long columns, long levels,
    long width, const float *table) {
  for (long i = 0; i < inputs - columns; ++i) *y++ = *x++;
  for (long column = 0; column < columns; ++column, ++x) {
    const int known = *x >= 0.0f && *x < (float)levels && floorf(*x) >= *x;
    for (long i = 0; i < width; ++i) *y++ = known ? table[(long)*x * width + i] : 0.0f;
  }
}""",
}

COLUMN_FUNCTIONS = {
    "unless": """
static inline double $_unless(double value, double missing) {
  return value >= missing && value <= missing ? (double)NAN : value;
}""",
    "filled": """
static inline double $_filled(double value, double centre) {
  return isnan(value) ? centre : value;
}""",
    "soft_clipped": """
static inline float $_soft_clipped(double scaled, double limit) {
  scaled = fmin(fmax(scaled, -1e6), 1e6);
  return (float)(scaled * limit / sqrt(limit * limit + scaled * scaled));
}""",
    "interpolated": """
static inline float $_interpolated(double x, const double *knots, const double *y, long count) {
  double share;
  for (; count > 2 && knots[1] <= x; --count) ++knots, ++y;
  share = (x / 2 - knots[0] / 2) / (knots[1] / 2 - knots[0] / 2);
  return (float)(y[0] + fmin(fmax(share, 0.0), 1.0) * (y[1] - y[0]));
}""",
    "phase": """
static inline void $_phase(double seconds, double period, float *to) {
  const double angle = 6.283185307179586 * fmod(seconds, period) / period;
  to[0] = isnan(angle) ? 0.0f : (float)(sqrt(2.0) * cos(angle));
  to[1] = isnan(angle) ? 0.0f : (float)(sqrt(2.0) * sin(angle));
}""",
    "code": """
/* A binary search among the sorted spellings. A level that is not there gives -1. */
static inline long $_code(const char *level, const char *const *spellings, const long *codes,
    long count) {
  for (long low = 0, high = count; low < high;) {
    const long middle = (low + high) / 2;
    const int order = strcmp(level ? level : "", spellings[middle]);
    if (order == 0) return codes[middle];
    if (order < 0) high = middle; else low = middle + 1;
  }
  return -1;
}""",
    "key": """
/* A key's position among the sorted keys, or their count if it is not there. */
static inline long $_key(long long key, const long long *keys, long count) {
  for (long low = 0, high = count; low < high;) {
    const long middle = (low + high) / 2;
    if (keys[middle] == key) return middle;
    if (key < keys[middle]) high = middle; else low = middle + 1;
  }
  return count;
}""",
}

ROW = """
#include <string.h>

/* One row of the table. A missing number or date is NAN, and a missing level is NULL or "".
 * Dates are in seconds since 1970, and levels in UTF-8. */
typedef struct $_row {{
{fields}
}} $_row;

{definitions}

{macro}_LINKAGE void $_predict_row(const $_row *row, float *out) {{
  float in[{inputs}] = {{0}};
{body}
}}
"""

HEADER = """\
/* A neural network, exported by scarecrow {version}. C99 or C++; link with -lm.
 *
 * $_predict reads {inputs} floats and writes {outputs}. It is re-entrant.
 * Weights: {weight_bytes} bytes, constant.
 * Stack: {stack_bytes} bytes of arrays, beside a few variables and what libm uses.{names}
 */
#ifndef {macro}_SCARECROW_H
#define {macro}_SCARECROW_H

#include <math.h>

#define {macro}_INPUTS {inputs}
#define {macro}_OUTPUTS {outputs}
#define {macro}_WEIGHT_BYTES {weight_bytes}
#define {macro}_STACK_BYTES {stack_bytes}

/* Define this as nothing, in one file, to call the function from others. */
#ifndef {macro}_LINKAGE
#define {macro}_LINKAGE static inline
#endif

{definitions}

{macro}_LINKAGE void $_predict(const float *in, float *out) {{
{body}
}}
{row}
#endif
"""
