// The kernel dialect: what lies between linalg and loops.

#ifndef PW_DIALECTS_KERNEL_OPS_H
#define PW_DIALECTS_KERNEL_OPS_H

#include "dialects/kernel/MathOps.h"
#include "dialects/kernel/Sizes.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"

namespace pw::kernel {

template <typename Op>
struct IterationSpace : mlir::OpTrait::TraitBase<Op, IterationSpace> {};

Linear unpackLinear(llvm::ArrayRef<int64_t> known, mlir::ValueRange values,
                    mlir::MLIRContext *context);
std::pair<llvm::SmallVector<int64_t>, llvm::SmallVector<mlir::Value>>
packLinear(const Linear &position);
mlir::LogicalResult verifyTerms(mlir::Operation *op,
                                llvm::ArrayRef<int64_t> known,
                                mlir::ValueRange values);

} // namespace pw::kernel

#include "dialects/kernel/Dialect.h.inc"
#include "dialects/kernel/Enums.h.inc"
#include "dialects/kernel/Interfaces.h.inc"

#define GET_ATTRDEF_CLASSES
#include "dialects/kernel/Attributes.h.inc"

#define GET_OP_CLASSES
#include "dialects/kernel/Ops.h.inc"

namespace pw::kernel {

/// On a function: the function to try when one of its requirements fails.
constexpr llvm::StringLiteral fallbackAttrName = "kernel.fallback";
/// On an argument: the position of the result that is stored in its buffer.
constexpr llvm::StringLiteral inPlaceAttrName = "pw.inplace";
/// On an argument that is not contiguous: its strides in elements, with -1 for
/// one that is given at run time.
constexpr llvm::StringLiteral stridesAttrName = "kernel.strides";
/// On a kernel: sentences that say why it is as it is, for `--explain`.
constexpr llvm::StringLiteral notesAttrName = "kernel.notes";
/// On a kernel: how it is to run.
constexpr llvm::StringLiteral scheduleAttrName = "kernel.schedule";
/// On a loop, a kernel.parallel or a temporary: its level. See Levels.h.
constexpr llvm::StringLiteral levelAttrName = "kernel.level";
/// On a kernel.parallel: it holds whole loops, whose state should be registers.
constexpr llvm::StringLiteral loopingAttrName = "kernel.looping";
/// On a launch: every index that it computes fits in 32 bits.
constexpr llvm::StringLiteral narrowAttrName = "kernel.narrow";
/// On a launch or a kernel: the most threads that its blocks can have. On a
/// loop or a kernel.parallel at a GPU's block level: the threads of each block.
constexpr llvm::StringLiteral maxThreadsAttrName = "kernel.max_threads";

/// The most axes of a kernel.
constexpr unsigned maxAxes = 24;
/// The most threads that CUDA allows in a block.
constexpr int64_t maxCudaThreads = 1024;

/// Builds an access op from its leading arguments and its position.
template <typename Op, typename... Arguments>
Op createAccess(mlir::OpBuilder &builder, mlir::Location location,
                const Linear &position, Arguments... arguments) {
  auto [known, values] = packLinear(position);
  return Op::create(builder, location, arguments..., values, known);
}

/// The buffer that an access op reads or writes; null for an index.
mlir::Value getBuffer(AccessOpInterface access);
/// A buffer of `count` elements.
mlir::Value allocate(mlir::OpBuilder &builder, mlir::Location location,
                     mlir::Type element, mlir::Value count);
mlir::MemRefType getBufferType(mlir::Type element);
int64_t getByteWidth(mlir::Type element);

/// The value that changes nothing under the combiner.
mlir::TypedAttr getIdentity(Combiner combiner, mlir::Type element);
/// The same, but -0 for a sum of floats: it keeps even the sign of a zero.
mlir::TypedAttr getExactIdentity(Combiner combiner, mlir::Type element);
mlir::Value combine(mlir::OpBuilder &builder, mlir::Location location,
                    Combiner combiner, mlir::Value a, mlir::Value b);
/// The next value of a kernel.running, on scalars or vectors.
mlir::Value advanceRunning(mlir::ImplicitLocOpBuilder &builder,
                           Combiner combiner, mlir::Value total,
                           mlir::Value term, mlir::Value factor);
/// Whether a total of one type can take terms of the other.
bool canCombine(mlir::Type term, mlir::Type total);
/// Refuses a combiner whose terms cannot be taken in any order.
mlir::LogicalResult verifyCommutes(mlir::Operation *op, Combiner combiner);
/// The combiner that `combine` would have built `op` for.
std::optional<Combiner> matchCombiner(mlir::Operation *op);

void addNote(mlir::Operation *kernel, const llvm::Twine &note);

} // namespace pw::kernel

#endif // PW_DIALECTS_KERNEL_OPS_H
