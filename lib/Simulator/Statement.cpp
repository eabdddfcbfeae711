#include "lib/Simulator/Statement.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace llvm;

namespace pw::simulator {
namespace {

constexpr StringLiteral spacing = " \t\n{}";

class Parser {
public:
  explicit Parser(StringRef text) {
    for (StringRef rest : drop_begin(split(text, '$')))
      if (uint32_t number = 0; !rest.consumeInteger(10, number))
        statement.registerCount = std::max(statement.registerCount, number + 1);
  }

  bool parseLine(StringRef line) {
    if (line.consume_front(".reg")) {
      for (StringRef name : split(getToken(line).second, ','))
        declared[name.trim()] = statement.registerCount++;
      return true;
    }
    Operation &operation = statement.operations.emplace_back();
    if (line.consume_front("@")) {
      operation.isNegated = line.consume_front("!");
      auto [guard, rest] = getToken(line);
      operation.guard = {};
      if (!parseOperand(guard, operation.guard))
        return false;
      line = rest;
    }
    auto [opcode, operands] = getToken(line, spacing);
    operation.opcode = opcode;
    if (!operands.empty())
      for (StringRef operand : split(operands, ','))
        if (!parseOperand(operand, operation.operands.emplace_back()))
          return false;
    return findMeaning(operation);
  }

  Statement statement;

private:
  bool findMeaning(Operation &operation) {
    for (auto find : {findArithmetic, findExchange, findMatrixOperation})
      if (auto meaning = find(operation.opcode, operation.operands.size())) {
        operation.meaning = *meaning;
        statement.scope = std::max(statement.scope, meaning->scope);
        return (meaning->scope == Scope::Thread || !operation.guard.number) &&
               all_of(ArrayRef(operation.operands)
                          .take_front(meaning->resultCount),
                      [](Operand result) { return result.number.has_value(); });
      }
    return false;
  }

  /// A register, a sum of products of numbers, or a register plus such a sum.
  bool parseOperand(StringRef text, Operand &operand) const {
    for (StringRef term : split(text.trim(" \t\n{}[]"), '+')) {
      if (std::optional<uint32_t> number = findRegister(term.trim())) {
        if (std::exchange(operand.number, number))
          return false;
        continue;
      }
      uint64_t product = 1;
      for (StringRef factor : split(term, '*')) {
        factor = factor.trim();
        bool isNegative = factor.consume_front("-");
        // These are the bits of a float.
        unsigned radix =
            factor.consume_front("0f") || factor.consume_front("0d") ? 16 : 0;
        uint64_t value = 0;
        if (factor.getAsInteger(radix, value))
          return false;
        product *= isNegative ? -value : value;
      }
      operand.constant += product;
    }
    return true;
  }

  std::optional<uint32_t> findRegister(StringRef name) const {
    if (auto found = declared.find(name); found != declared.end())
      return found->second;
    if (uint32_t number = 0;
        name.consume_front("$") && to_integer(name, number, 10))
      return number;
    return std::nullopt;
  }

  StringMap<uint32_t> declared;
};

} // namespace

Expected<Statement> Statement::parse(StringRef text) {
  Parser parser(text);
  for (StringRef line : split(text, ';')) {
    line = line.trim(spacing);
    if (!line.empty() && !parser.parseLine(line))
      return createStringError("the simulator does not know `" + line + "`");
  }
  if (Error error = checkWgmmaOrder(parser.statement))
    return error;
  return std::move(parser.statement);
}

} // namespace pw::simulator
