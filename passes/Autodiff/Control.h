// How derivatives and batches pass through loops and branches.
//
// Each rule opens the op's bodies and runs the sweep on them. What a carry
// hands to the next step decides what that step starts from, so a loop's body
// is swept until it hands on no more than it took.

#ifndef PW_PASSES_AUTODIFF_CONTROL_H
#define PW_PASSES_AUTODIFF_CONTROL_H

#include "passes/Autodiff/Engine.h"
#include "passes/Transforms/Bodies.h"

namespace pw {

/// The bytes of carries that a gradient keeps for all steps of a loop. Beyond
/// that it keeps checkpoints, and computes the steps between them again.
constexpr int64_t tapeBudget = 128 << 20;

struct Passed {
  /// Of the op's results in forward mode, and of its operands in reverse.
  llvm::SmallVector<Seed> derivatives = {};
  /// The op's own results, if they were computed again.
  llvm::SmallVector<mlir::Value> results = {};
};

/// Takes a tangent for each operand.
mlir::FailureOr<Passed> pushThrough(ControlOpInterface op,
                                    llvm::ArrayRef<Masked> tangents,
                                    mlir::OpBuilder &builder, Deriver &deriver);

/// Takes a cotangent for each result.
mlir::FailureOr<Passed> pullThrough(ControlOpInterface op,
                                    llvm::ArrayRef<Masked> cotangents,
                                    const llvm::DenseSet<mlir::Value> &active,
                                    mlir::OpBuilder &builder, Deriver &deriver);

/// Before a reverse sweep, makes a partial scan of each active pw.while that
/// has a bound, and cuts a scan into segments if its carries may pass the
/// budget. Returns whether anything changed.
bool prepareLoops(mlir::Block &block, const llvm::DenseSet<mlir::Value> &active,
                  mlir::SymbolTable &symbols);

mlir::FailureOr<llvm::SmallVector<Mapped>> batchControl(const Batch &batch,
                                                        Deriver &deriver);

/// What a derivative takes to go into a body, or out of one.
enum class Form : uint8_t { Absent, Whole, WithScalarMask, WithMask, WithGaps };

Form getForm(const Masked &derivative);
/// The least form that can stand for both.
Form join(Form a, Form b);
/// The derivative of `like` in a form that is not absent, for the builder of
/// `like`. Where there is none, that is zeros under a false mask.
Masked conform(const Masked &derivative, Form form, Expr like);
Masked rebind(const Masked &derivative, Expr at);

/// A derivative whose parts are slots of an open body.
struct MaskedSlots {
  /// From what closing the body gave.
  Masked read(llvm::ArrayRef<mlir::Value> results, Expr at) const;
  /// The same for an output of each step.
  Masked readStacked(llvm::ArrayRef<mlir::Value> results, Expr at) const;

  std::optional<unsigned> value = {}, mask = {};
  bool isCleared = false, isLocal = false, hasGaps = false;
};

/// The derivative of one of a loop's carries, as further carries.
struct MaskedCarry {
  MaskedCarry(OpenLoop &loop, const Masked &first, Form form, mlir::Value like);
  /// Widens `form` if it cannot stand for `next`, and returns whether it could.
  bool handOn(OpenLoop &loop, const Masked &next, Form &form) const;

  Masked current;
  MaskedSlots slots;
};

Masked addInput(OpenLoop &loop, const Masked &whole);
MaskedSlots addOutput(OpenLoop &loop, const Masked &given);
/// Adds slots to both branches, for one derivative of `likes` from each.
MaskedSlots addResult(OpenCond &cond, std::array<Masked, 2> derivatives,
                      std::array<mlir::Value, 2> likes);

} // namespace pw

#endif // PW_PASSES_AUTODIFF_CONTROL_H
