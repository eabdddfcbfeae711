// Matrix products, and the work between them, on tiles that stay on a GPU's
// chip.

#ifndef PW_DIALECTS_KERNEL_CHAINOPS_H
#define PW_DIALECTS_KERNEL_CHAINOPS_H

#include "dialects/kernel/Analysis.h"

namespace pw::kernel {

/// The numbers of a chain's last four axes. The batch axes come before them.
struct ChainAxes {
  unsigned rank;
  unsigned part = rank - 4, row = rank - 3, column = rank - 2,
           narrow = rank - 1;
};

} // namespace pw::kernel

#define GET_OP_CLASSES
#include "dialects/kernel/ChainOps.h.inc"

#endif // PW_DIALECTS_KERNEL_CHAINOPS_H
