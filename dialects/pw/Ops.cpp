// The generated op classes, and their registration.

#include "dialects/pw/Ops.h"

#include "mlir/IR/TypeUtilities.h"

namespace pw {
namespace {

/// The checks that must hold before a shape rule may look at an op.
template <template <typename> class... Traits, typename Op>
mlir::LogicalResult verifyInvariantsOf(mlir::Op<Op, Traits...> op) {
  using Rule = ShapeRuleOpInterface::Trait<Op>;
  auto verify = [&]<typename Trait>() {
    if constexpr (std::is_same_v<Trait, Rule>)
      return true;
    else
      return succeeded(mlir::op_definition_impl::verifyTrait<Trait>(op));
  };
  return mlir::success((verify.template operator()<Traits<Op>>() && ...));
}

template <typename Op>
mlir::LogicalResult verifyOperands(mlir::Operation *op) {
  return verifyInvariantsOf(mlir::cast<Op>(op));
}

} // namespace
} // namespace pw

#include "dialects/pw/Interfaces.cpp.inc"

#define GET_OP_CLASSES
#include "dialects/pw/Ops.cpp.inc"

namespace pw {

void PwDialect::registerOps() {
  addOperations<
#define GET_OP_LIST
#include "dialects/pw/Ops.cpp.inc"
      >();
}

} // namespace pw
