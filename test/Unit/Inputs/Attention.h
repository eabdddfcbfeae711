// What the kernels of Attention.cu take.

#ifndef PW_TEST_UNIT_INPUTS_ATTENTION_H
#define PW_TEST_UNIT_INPUTS_ATTENTION_H

namespace pw {

struct Problem {
  /// A query sees itself and the keys before it, `window` in all.
  int length, window;
  float scale;
  /// The bits of bf16. `g` is the cotangent of `out`.
  unsigned short *q, *k, *v, *g, *out, *dq, *dk, *dv;
  float *logSum, *delta;
};

} // namespace pw

#endif // PW_TEST_UNIT_INPUTS_ATTENTION_H
