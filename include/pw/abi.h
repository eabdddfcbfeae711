/* How compiled code and the runtime call each other.
 *
 * A function NAME compiles to two entry points that take a frame of int64_t:
 *
 *   NAME.prepare  reads the arguments' sizes and checks them. It writes the
 *                 results' sizes and the bytes of scratch that a run needs, and
 *                 returns 0; or it writes a message and returns 1.
 *   NAME.run      computes the results. It allocates nothing, and fails only
 *                 through pwrt_bad_index.
 *
 * After the header, the frame has the address of each argument and each result,
 * then every size of the arguments, then every size of the results. Tensors are
 * contiguous and row-major, unless the JIT compiled for an argument's strides:
 * those follow the arguments' sizes.
 *
 * In code for a GPU, the addresses are the device's, and PW_FRAME_THREADS holds
 * a pwrt_launcher. */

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
  /* What pwrt_bad_index writes, with the message. A run starts with all 0. */
  PW_FRAME_BAD_INDEX = PW_FRAME_MESSAGE_SIZES,
  PW_FRAME_BAD_SIZE,
  PW_FRAME_BAD_LOCK,

  PW_ALIGNMENT = 64,
  /* What one call of pwrt_matmul may use of its `scratch`. */
  PW_MATMUL_SCRATCH_BYTES = 544 << 10,
  /* The most terms in an f32 accumulator, and the most of those in an f32
     total. */
  PW_MAX_SUM_TERMS = 128,
  PW_MAX_SUM_PARTS = 32,
  /* The sections of an ordered kernel. */
  PW_MAX_SECTIONS = 16,
  /* CUDA passes a kernel at most 4 KiB. */
  PW_MAX_KERNEL_WORDS = 512,
  PW_COUNTER_BYTES = 4096,
  PW_MAX_RANK = 8,
  /* Of a compiled library. From 2 on, its caller must look for a bad index.
     From 3 on, it needs the launcher's entries after `is_captured`. */
  PW_LIBRARY_VERSION = 3
};

/* Kernel N of a PTX module has this name, followed by N. */
#define PW_KERNEL_PREFIX "kernel"

/* Runs chunks `begin` to `end` - 1 of a kernel on the thread numbered `thread`.
 */
typedef void (*pwrt_kernel)(const int64_t *captures, int64_t begin, int64_t end,
                            int64_t thread);

/* Runs every chunk, on at most `threads` threads. `work` estimates the cycles.
 */
void pwrt_parallel(pwrt_kernel kernel, const int64_t *captures, int64_t chunks,
                   int64_t work, int64_t threads);

/* The same for a kernel inside a chunk of another, whose own chunks start in
 * order. It takes at most `share` of the call's `threads`. */
void pwrt_ordered(pwrt_kernel kernel, const int64_t *captures, int64_t chunks,
                  int64_t work, int64_t threads, int64_t share);

/* In a chunk of such a kernel: waits until the chunk before has ended its turn
 * in the section, and ends this chunk's turn. */
void pwrt_begin_turn(int64_t section);
void pwrt_end_turn(int64_t section);

/* Makes the call with this `frame` fail once it has run. `message` is the
 * address of a constant string, with a {} for `index` and then one for `size`.
 * Any thread may call it, any number of times; the least message and index are
 * kept. It returns, so the kernel must go on with an index that is in range. */
void pwrt_bad_index(int64_t frame, int64_t message, int64_t index,
                    int64_t size);

/* Not 0 if the caller wants the call to stop. A loop that may be long asks,
 * from any thread, and may then leave its results unwritten. So may
 * pwrt_parallel and pwrt_matmul, and every later pwrt_parallel of the call runs
 * nothing. */
int64_t pwrt_interrupted(void);

/* For a long chunk. If the caller wants the call to stop, it may leave the
 * chunk and not return. */
void pwrt_poll(void);

/* c = a·b, for factors of `width` bytes: f64, f32, or bf16 with c in f32. c is
 * contiguous. A step is the distance, in elements, between the terms of one
 * sum.
 */
void pwrt_matmul(int64_t width, int64_t rows, int64_t columns, int64_t terms,
                 const void *a, int64_t a_stride, int64_t a_step, const void *b,
                 int64_t b_stride, int64_t b_step, void *c, void *scratch);

/* A batch of matrices, with strides in elements. `stride` or `step` is 1. */
typedef struct {
  int64_t address, batch_stride, stride, step;
} pwrt_matrices;

/* c = a·b on a device. c is contiguous. */
typedef struct {
  int64_t width, batch, rows, columns, terms;
  pwrt_matrices a, b;
  int64_t c;
} pwrt_product;

/* Queues work on a device. It remembers a failure, and skips what follows. */
typedef struct pwrt_launcher {
  void (*launch)(struct pwrt_launcher *self, int64_t kernel, int64_t blocks,
                 int64_t x, int64_t y, int64_t *words, int64_t count);
  void (*multiply)(struct pwrt_launcher *self, const pwrt_product *product);
  void (*fetch)(struct pwrt_launcher *self, void *to, int64_t from,
                int64_t bytes);
  int64_t (*is_captured)(struct pwrt_launcher *self);
  void (*start_fetch)(struct pwrt_launcher *self, int64_t from, int64_t bytes);
  int64_t (*counters)(struct pwrt_launcher *self);
} pwrt_launcher;

/* Launches blocks of x by y threads, with a word for each parameter. The upper
 * half of `kernel` is the bytes of its dynamic shared memory. */
void pwrt_launch(pwrt_launcher *launcher, int64_t kernel, int64_t blocks,
                 int64_t x, int64_t y, int64_t *words, int64_t count);

/* Waits for the queued work, and copies from the device. After a failure, it
 * gives zeros. */
void pwrt_fetch(pwrt_launcher *launcher, void *to, int64_t from, int64_t bytes);

/* Says that the bytes have their final values. A later pwrt_fetch of them need
 * not wait for the work that is queued in between. */
void pwrt_start_fetch(pwrt_launcher *launcher, int64_t from, int64_t bytes);

/* The device's address of PW_COUNTER_BYTES that no other stream uses. They are
 * 0 when a kernel starts, and it must leave them so. */
int64_t pwrt_counters(pwrt_launcher *launcher);

/* Not 0 if the host is not to wait for the work, as when it goes into a graph.
 */
int64_t pwrt_is_captured(pwrt_launcher *launcher);

/* Takes the fields of a pwrt_product. */
void pwrt_launch_matmul(pwrt_launcher *launcher, int64_t width, int64_t batch,
                        int64_t rows, int64_t columns, int64_t terms, int64_t a,
                        int64_t a_batch_stride, int64_t a_stride,
                        int64_t a_step, int64_t b, int64_t b_batch_stride,
                        int64_t b_stride, int64_t b_step, int64_t c);

/* What pw-compile writes to describe a library. */

typedef struct {
  /* f16 bf16 f32 f64 i1 i32 i64, numbered from 0. */
  int64_t element, rank;
  /* For a result, the argument that it is stored in; otherwise -1. */
  int64_t host;
  /* -1 stands for any size. */
  int64_t shape[PW_MAX_RANK];
  const char *name;
} pwrt_type;

typedef struct {
  /* The least x86-64 level that runs it, from 1 to 4; 1 on other processors. */
  int64_t level;
  int64_t (*prepare)(int64_t *frame);
  void (*run)(int64_t *frame);
  /* The kernels as PTX; null in code for a CPU. */
  const void *image;
} pwrt_code;

typedef struct {
  const char *name;
  /* Empty for a function of the program, or such as "grad 0,1 of main". */
  const char *origin;
  int64_t arguments, results;
  /* Of the arguments, then of the results. */
  const pwrt_type *types;
  int64_t variants;
  /* The best first. */
  const pwrt_code *codes;
  /* The runtime's own; null at first. */
  void *state;
} pwrt_function;

/* A shared library exports one of these as `pw_library`. */
typedef struct {
  int64_t version, count;
  pwrt_function *const *functions;
} pwrt_library;

/* What the functions of a generated header forward to, with their parameters as
 * words. They return 0, or leave a message for pwrt_error and return 2 for a
 * bad index and 1 for anything else. */
int pwrt_call(pwrt_function *function, const int64_t *words);
int pwrt_shapes(pwrt_function *function, const int64_t *words);
const char *pwrt_error(void);
void pwrt_set_threads(int threads);

#ifdef __cplusplus
}
#endif

#endif /* PW_ABI_H */
