// A parsed program, and the function of it that is to run.

#ifndef PW_LIB_DRIVER_PROGRAM_H
#define PW_LIB_DRIVER_PROGRAM_H

#include "lib/Driver/CompilerLock.h"
#include "lib/Driver/Signature.h"
#include "lib/Driver/Source.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/SourceMgr.h"

namespace pw {

/// Errors hold MLIR's diagnostics as text; nothing is printed.
class Program {
public:
  /// An empty `entry` means `main`, or else the only public function.
  static llvm::Expected<Program>
  parse(std::unique_ptr<llvm::MemoryBuffer> source, llvm::StringRef entry);

  /// A program with no entry yet: `select` is all that it can do.
  static llvm::Expected<Program>
  parseModule(std::unique_ptr<llvm::MemoryBuffer> source);
  llvm::Expected<Program> select(llvm::StringRef entry) const;
  std::vector<std::string> getPublicNames() const;

  /// Also returns the gradients of the sum of the results by the arguments
  /// `wrt`.
  llvm::Expected<Program> withGradients(llvm::ArrayRef<int64_t> wrt) const;
  /// The same, with a cotangent argument for each float result in place of 1.
  llvm::Expected<Program> withVjp(llvm::ArrayRef<int64_t> wrt) const;
  /// The forward and the backward of `--pw-autodiff="func=…"`.
  llvm::Expected<std::pair<Program, Program>>
  split(llvm::ArrayRef<int64_t> wrt) const;
  /// With only the results at these positions.
  llvm::Expected<Program> withResults(llvm::ArrayRef<int64_t> positions) const;
  struct Binding {
    /// Of the arguments that stay, with TensorType::anySize where a size is
    /// open.
    std::vector<std::vector<int64_t>> shapes;
    /// The values of the other arguments, which are the last.
    std::vector<Tensor> constants;
    std::vector<std::string> argumentNames, resultNames;
  };
  llvm::Expected<Program> bind(const Binding &binding) const;
  /// For each result, the first position that has the same value, among the
  /// arguments and then the results.
  std::vector<int64_t> findResultSources() const;
  /// A program of the same arguments, which counts those of the indices that
  /// are out of range and cheap to compute. Nothing if there are no such.
  llvm::Expected<std::optional<Program>> deriveIndexTest() const;
  /// With every float as f64, and nothing stored in place.
  Program inDoublePrecision() const;

  const Signature &getSignature() const { return signature; }
  /// The same for all programs that were made from one source.
  const CompilerLock &getLock() const;
  /// A copy of the module, in which the entry is the only public function.
  mlir::OwningOpRef<mlir::ModuleOp> cloneModule() const {
    return module.get().clone();
  }
  /// The functions as text, with their locations and with `main` as the entry.
  /// With a `prefix`, they can join another module: all are private and
  /// renamed, and the entry's name is the prefix itself.
  std::string printFunctions(llvm::StringRef prefix) const;
  static mlir::func::FuncOp getEntry(mlir::ModuleOp module);

  /// Runs `action`, and turns its diagnostics into the error if it fails. A
  /// diagnostic may carry the error's Status as an integer of its metadata.
  llvm::Error diagnose(llvm::function_ref<mlir::LogicalResult()> action) const;

  /// Runs on the reference interpreter.
  llvm::Expected<std::vector<Tensor>>
  interpret(llvm::ArrayRef<Tensor> inputs) const;

private:
  struct Shared;
  explicit Program(std::shared_ptr<Shared> shared)
      : shared(std::move(shared)) {}
  Program clone() const;
  std::string getName(mlir::BlockArgument argument) const;
  llvm::Error selectEntry(llvm::StringRef name);
  mlir::LogicalResult readSignature();
  llvm::Expected<Program> wrapInVjp(llvm::ArrayRef<int64_t> wrt,
                                    bool takesCotangents) const;

  std::shared_ptr<Shared> shared;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  Signature signature;
};

} // namespace pw

#endif // PW_LIB_DRIVER_PROGRAM_H
