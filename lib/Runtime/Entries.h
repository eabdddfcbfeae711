// The runtime's symbols that only the runtime and pw-compile name.

#ifndef PW_LIB_RUNTIME_ENTRIES_H
#define PW_LIB_RUNTIME_ENTRIES_H

#include "pw/abi.h"

extern "C" {

/// pwrt_call for a function that runs on a GPU.
int pwrt_call_cuda(pwrt_function *function, const int64_t *words);

/// This machine's x86-64 level, from 1 to 4; 1 on other processors. In a
/// freestanding object, it is that of the processor that it was compiled for.
int64_t pwrt_level(void);
}

#endif // PW_LIB_RUNTIME_ENTRIES_H
