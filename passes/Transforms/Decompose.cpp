#include "dialects/pw/Ops.h"
#include "passes/Transforms/Passes.h"

namespace pw {

#define GEN_PASS_DEF_DECOMPOSEPASS
#include "passes/Transforms/Passes.h.inc"

namespace {

struct Decompose : impl::DecomposePassBase<Decompose> {
  void runOnOperation() override { decomposeOps(getOperation()); }
};

} // namespace
} // namespace pw
