/* pw's C API: compiles programs, and calls them on the caller's tensors.
 *
 * A function that fails returns null or a number other than 0, and leaves a
 * message in pw_error(). Nothing prints or aborts. Any number of threads may
 * use a module at once, as may a child process after fork. */

#ifndef PW_PW_H
#define PW_PW_H

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct pw_module pw_module;
/* It belongs to its module. */
typedef struct pw_function pw_function;

/* An i1 has DLPack's code for bool, 6, and 8 bits. */
typedef struct {
  DLDataType dtype;
  int32_t ndim;
  /* -1 stands for a `?`. */
  int64_t shape[8];
} pw_type;

/* Flags of pw_compile. */
enum {
  /* Allows results to change for speed. */
  PW_FAST_MATH = 1,
  /* Neither reads nor writes the cache on disk. */
  PW_NO_CACHE = 2
};

/* What a function that returns an int gives when it fails. */
enum {
  PW_FAILED = 1,
  /* An index in the data was out of range. */
  PW_BAD_INDEX = 2,
  /* The check of pw_set_interrupt_check asked to stop. */
  PW_INTERRUPTED = 3
};

const char *pw_version(void);

/* Why this thread's last failed call failed. It lasts until the next failure.
 */
const char *pw_error(void);

/* The most threads that a call uses, though never over 256; 0 or less for the
 * cores that the process may use. */
void pw_set_threads(int threads);

/* While this thread is in a long pw_infer or pw_call, it runs `check(data)`
 * about every 50 ms, and stops if that is not 0. Null means no check. */
void pw_set_interrupt_check(int (*check)(void *data), void *data);

/* Parses and verifies text or bytecode. `name` is for messages, and may be
 * null. A function gets its machine code when pw_infer or pw_call first needs
 * it. */
pw_module *pw_compile(const char *source, size_t length, const char *name,
                      unsigned flags);

/* No call of the module's functions may be running. Null is ignored. */
void pw_release(pw_module *module);

/* A null `name` means `main`, or else the only public function. */
pw_function *pw_lookup(pw_module *module, const char *name);

/* A function that also returns the gradients of the sum of the results, by the
 * arguments at the positions `wrt`. */
pw_function *pw_grad(pw_function *function, const int64_t *wrt, size_t count);

/* The same, with a further argument for each float result: its cotangent. */
pw_function *pw_vjp(pw_function *function, const int64_t *wrt, size_t count);

size_t pw_argument_count(const pw_function *function);
size_t pw_result_count(const pw_function *function);

/* The types as they are declared. */
int pw_argument_type(const pw_function *function, size_t position,
                     pw_type *type);
int pw_result_type(const pw_function *function, size_t position, pw_type *type);

/* Checks the arguments, and gives the types that the results would have. It
 * runs nothing, so `data` may be null. */
int pw_infer(pw_function *function, const DLTensor *arguments,
             size_t argument_count, pw_type *results, size_t result_count);

/* Writes the results, which have the types that pw_infer gives. The tensors are
 * all on the CPU, or all on one CUDA device, where the work is queued on the
 * default stream.
 *
 * Arguments may have any strides and any alignment, and may overlap results.
 * Results may not overlap each other, and on a GPU they are contiguous. To
 * compute a result of `pw.inplace` in place, pass its argument as that result;
 * otherwise the argument is not written.
 *
 * After PW_BAD_INDEX or PW_INTERRUPTED, the results hold nothing of use. */
int pw_call(pw_function *function, const DLTensor *arguments,
            size_t argument_count, const DLTensor *results,
            size_t result_count);

/* The same on a cudaStream_t. */
int pw_call_on_stream(pw_function *function, const DLTensor *arguments,
                      size_t argument_count, const DLTensor *results,
                      size_t result_count, void *stream);

#ifdef __cplusplus
}
#endif

#endif /* PW_PW_H */
