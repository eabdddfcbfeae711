// The ops that only the passes for GPUs make.

#ifndef PW_DIALECTS_KERNEL_GPUOPS_H
#define PW_DIALECTS_KERNEL_GPUOPS_H

#include "dialects/kernel/Ops.h"

#define GET_OP_CLASSES
#include "dialects/kernel/GpuOps.h.inc"

#endif // PW_DIALECTS_KERNEL_GPUOPS_H
