"""The C that a header is made from. In each, `$` stands for the model's name."""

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

#endif
"""
