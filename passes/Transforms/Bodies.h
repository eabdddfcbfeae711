// Loops and branches in a form that is easy to change.
//
// An *open* body is a function outside the module whose ops may use any value
// from before the control op. Closing it makes those values arguments, and
// builds the op. What a body gives stands in numbered *slots*, which follow
// when a value is replaced.

#ifndef PW_PASSES_TRANSFORMS_BODIES_H
#define PW_PASSES_TRANSFORMS_BODIES_H

#include "dialects/pw/Ops.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/IRMapping.h"

namespace pw {

class OpenBody {
public:
  /// The op will be built by `outside`.
  OpenBody(mlir::OpBuilder &outside, mlir::Location location);
  OpenBody(const OpenBody &) = delete;

  mlir::func::FuncOp getFunction() const { return *function; }
  mlir::Block &getBlock() const { return getFunction().front(); }
  bool contains(mlir::Value value) const {
    return value.getParentBlock() == &getBlock();
  }
  /// For ops at the end of the body, and for ops before the control op.
  Expr inside(mlir::Value value) { return {builder, location, value}; }
  Expr before(mlir::Value value) { return {outside, location, value}; }

  unsigned addSlot(mlir::Value value);
  mlir::Value get(unsigned slot) const;
  void set(unsigned slot, mlir::Value value);
  /// Copies a function to the end of the body, and adds a slot for each result.
  void append(mlir::func::FuncOp callee, mlir::ValueRange operands);
  void eraseDeadOps();

  /// For each value of the body, a *twin* from before the op that has its shape
  /// and depends on no data. `twins` has those of the arguments.
  void buildTwins(mlir::IRMapping &twins);
  /// Gives the ops that need only a value's shape its twin instead, so that
  /// they depend on no data. `twins` has those of the arguments.
  void detachShapes(const mlir::SymbolTable &symbols,
                    mlir::IRMapping twins = {});

  mlir::OpBuilder &outside;
  mlir::OpBuilder builder;
  const mlir::Location location;

protected:
  friend class OpenCond;
  /// Adds the values from outside that the body uses, and has no copy of.
  void collectShared(llvm::SetVector<mlir::Value> &shared);
  /// Makes a function of the module from the body.
  mlir::FlatSymbolRefAttr finish(mlir::ValueRange arguments,
                                 mlir::ValueRange results,
                                 mlir::SymbolTable &symbols);

private:
  mlir::OwningOpRef<mlir::func::FuncOp> function;
};

class OpenLoop : public OpenBody {
public:
  /// A scan with nothing in it.
  OpenLoop(mlir::OpBuilder &outside, mlir::Location location,
           mlir::Value steps);
  /// A copy of `op`, whose slots are its results. Any operands that are given
  /// take the place of its tensors.
  OpenLoop(mlir::OpBuilder &outside, LoopOpInterface op,
           const mlir::SymbolTable &symbols, mlir::ValueRange operands = {});

  struct Carry {
    mlir::Value first;
    mlir::BlockArgument current;
    unsigned slot;
  };
  struct Input {
    mlir::Value whole;
    mlir::BlockArgument slice;
  };

  /// It is handed on unchanged until its slot is set.
  Carry addCarry(mlir::Value first);
  Expr addInput(mlir::Value whole);
  unsigned addOutput(mlir::Value value);
  /// Whether each step is sure to run, and there is at least one.
  bool isSureToRun() const;

  /// Drops the outputs and carries that the slots for which `isWanted` holds do
  /// not need.
  void prune(llvm::function_ref<bool(unsigned)> isWanted);
  /// Moves out the ops that are the same at every step.
  void hoistInvariants(const mlir::SymbolTable &symbols);
  /// The twin of each value of the body; see buildTwins.
  mlir::IRMapping findTwins();
  /// Also moves out what then depends on no step.
  void detachShapes(const mlir::SymbolTable &symbols);
  /// Builds the op. Gives the result for each slot that is left.
  llvm::SmallVector<mlir::Value> close(mlir::SymbolTable &symbols);

  /// Null in a pw.while with no bound.
  mlir::Value steps;
  /// If not null, the op is a pw.partial_scan with this count.
  mlir::Value count;
  bool isWhile = false, isReversed = false, keepsWholeTape = false;
  llvm::SmallVector<Carry> carries;
  llvm::SmallVector<Input> inputs;
  llvm::SmallVector<unsigned> outputs;

private:
  mlir::IRMapping buildArgumentTwins();
};

class OpenCond {
public:
  OpenCond(mlir::OpBuilder &outside, mlir::Location location,
           mlir::Value condition);
  /// A copy of `op`, whose slots are its results.
  OpenCond(mlir::OpBuilder &outside, CondOp op,
           const mlir::SymbolTable &symbols);

  /// Builds the op, with a result for each slot for which `isWanted` holds.
  /// Gives null for the others.
  llvm::SmallVector<mlir::Value>
  close(mlir::SymbolTable &symbols,
        llvm::function_ref<bool(unsigned)> isWanted = {});

  mlir::Value condition;
  /// For true, then for false.
  std::array<OpenBody, 2> branches;
};

mlir::func::FuncOp lookUpBody(mlir::FlatSymbolRefAttr name,
                              const mlir::SymbolTable &symbols);

/// Whether the use needs no elements of its value. A body takes only tensors,
/// so it gets a size as a tensor that has it.
bool givesOnlySizes(mlir::OpOperand &use, const mlir::SymbolTable &symbols);

/// Whether the value is defined in an open body.
bool isInOpenBody(mlir::Value value);

/// Whether an op may fail or never end for some values, so that it must not run
/// where the program would not run it.
bool mayFail(mlir::Operation *op);

/// Whether every use of a scan's output is a pw.sum that includes the steps,
/// and rounds no more than its terms do.
bool isOnlySummed(mlir::Value stacked);

/// Gives the uses of each result to the value of that number, which is null for
/// a result with none.
void replaceResults(mlir::OpBuilder &builder, mlir::Operation *op,
                    mlir::ValueRange values);

/// Gives each control op of `function` bodies of its own, which `rewrite` has
/// changed while they were open. Drops the results that nothing uses.
mlir::LogicalResult rewriteBodies(
    mlir::func::FuncOp function, mlir::SymbolTable &symbols,
    llvm::function_ref<mlir::LogicalResult(mlir::func::FuncOp)> rewrite);

/// Erases the private functions that nothing reaches. Unless `erasesAny`, only
/// those that were open bodies.
void eraseUnusedFunctions(mlir::ModuleOp module, bool erasesAny = false);

} // namespace pw

#endif // PW_PASSES_TRANSFORMS_BODIES_H
