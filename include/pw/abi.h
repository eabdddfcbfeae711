/* How compiled code and the runtime call each other.
 *
 * A function NAME compiles to two entry points that take a frame of int64_t:
 *
 *   NAME.prepare  reads the arguments' sizes and checks them. It writes the
 *                 results' sizes and the bytes of scratch that a run needs, and
 *                 returns 0; or it writes a message and returns 1.
 *   NAME.run      computes the results. It allocates nothing and cannot fail.
 *
 * After the header, the frame has the address of each argument and each result,
 * then every size of the arguments, then every size of the results. Tensors are
 * contiguous and row-major. */

#ifndef PW_ABI_H
#define PW_ABI_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
  PW_FRAME_THREADS,
  PW_FRAME_SCRATCH, /* Aligned to PW_ALIGNMENT. */
  PW_FRAME_SCRATCH_BYTES,
  PW_FRAME_FORM,    /* Which form of the function prepare chose. */
  PW_FRAME_MESSAGE, /* A C string in which each {} stands for a size below. */
  PW_FRAME_MESSAGE_SIZES,
  PW_FRAME_HEADER = PW_FRAME_MESSAGE_SIZES + 27,

  PW_ALIGNMENT = 64,
  /* What one call of pwrt_matmul may use of its `scratch`. */
  PW_MATMUL_SCRATCH_BYTES = 448 << 10,
  /* The most rows of one call. */
  PW_MATMUL_ROWS = 120
};

/* Runs chunks `begin` to `end` - 1 of a kernel on the thread numbered `thread`.
 */
typedef void (*pwrt_kernel)(const int64_t *captures, int64_t begin, int64_t end,
                            int64_t thread);

/* Runs every chunk, on at most `threads` threads. `work` estimates the cycles.
 */
void pwrt_parallel(pwrt_kernel kernel, const int64_t *captures, int64_t chunks,
                   int64_t work, int64_t threads);

/* c = a·b, for elements of `width` bytes. c is contiguous. A step is the
 * distance, in elements, between the terms of one sum. */
void pwrt_matmul(int64_t width, int64_t rows, int64_t columns, int64_t terms,
                 const void *a, int64_t a_stride, int64_t a_step, const void *b,
                 int64_t b_stride, int64_t b_step, void *c, void *scratch);

#ifdef __cplusplus
}
#endif

#endif /* PW_ABI_H */
