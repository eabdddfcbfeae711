// Statements of PTX, as inline assembly holds them: a few instructions with no
// branch. The threads that its widest instruction needs run a statement
// together, one instruction after the other.

#ifndef PW_LIB_SIMULATOR_STATEMENT_H
#define PW_LIB_SIMULATOR_STATEMENT_H

#include "lib/Simulator/Memory.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/Error.h"

#include <functional>

namespace pw::simulator {

class Execution;

struct Meaning {
  Scope scope;
  /// So many of the first operands are written.
  size_t resultCount;
  std::function<void(Execution &)> run;
};

/// A register, a number, or an address that is their sum.
struct Operand {
  std::optional<uint32_t> number;
  uint64_t constant = 0;
};

struct Operation {
  std::string opcode;
  /// Those in braces count one by one.
  llvm::SmallVector<Operand> operands;
  /// A thread runs it unless this is 0, or with `isNegated` only then.
  Operand guard{std::nullopt, 1};
  bool isNegated = false;
  Meaning meaning;
};

struct Statement {
  /// Registers are `$0` and so on, or are declared with `.reg`.
  static llvm::Expected<Statement> parse(llvm::StringRef text);

  std::vector<Operation> operations;
  Scope scope = Scope::Thread;
  uint32_t registerCount = 0;
};

// Each knows a family of instructions, with their numbers of operands.
std::optional<Meaning> findArithmetic(llvm::StringRef opcode, size_t operands);
std::optional<Meaning> findExchange(llvm::StringRef opcode, size_t operands);
std::optional<Meaning> findMatrixOperation(llvm::StringRef opcode,
                                           size_t operands);

/// Refuses a statement that could touch the registers of a running wgmma.
llvm::Error checkWgmmaOrder(const Statement &statement);

} // namespace pw::simulator

#endif // PW_LIB_SIMULATOR_STATEMENT_H
