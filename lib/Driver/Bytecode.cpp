// MLIR's bytecode reader trusts counts, indices and the types that it builds,
// and the format has no checksum. So it reads in a child process. What it made
// may still be unsound, such as a constant with too few bytes, so that goes
// through text, whose parser checks everything.

#include "lib/Driver/Bytecode.h"

#include "lib/Driver/Child.h"
#include "lib/IO/IO.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "passes/Pipelines/Pipelines.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace pw {
namespace {

/// Whatever pw-opt's own flags ask of its output.
OpPrintingFlags getLosslessFlags() {
  OpPrintingFlags flags;
  flags.printGenericOpForm()
      .enableDebugInfo(true, false)
      .elideLargeElementsAttrs(INT64_MAX)
      .elideLargeResourceString(INT64_MAX)
      .skipRegions(false)
      .useLocalScope(false);
  return flags;
}

FailureOr<std::string> rewrite(llvm::MemoryBufferRef bytecode,
                               MLIRContext &context) {
  // The caller's own parse verifies, and so gives the usual messages.
  ParserConfig config(&context, false);
  Block read;
  if (failed(readBytecodeFile(bytecode, &read, config)) ||
      !llvm::hasSingleElement(read))
    return failure();
  // Only an op without a parent prints its aliases and resources.
  OwningOpRef<Operation *> top = &read.front();
  top->remove();
  std::string text, bytes;
  llvm::raw_string_ostream textStream(text), byteStream(bytes);
  top->print(textStream, getLosslessFlags());
  // Not the same context, which holds the unsound attributes and resources.
  MLIRContext fresh(context.getDialectRegistry(),
                    MLIRContext::Threading::DISABLED);
  fresh.allowUnregisteredDialects();
  ScopedDiagnosticHandler quiet(&fresh, [](Diagnostic &) {});
  OwningOpRef<Operation *> sound =
      parseSourceString(text, ParserConfig(&fresh, false));
  if (!sound)
    return failure();
  // If it crashes the verifier, let it be here.
  (void)verify(*sound);
  if (failed(writeBytecodeToFile(*sound, byteStream)))
    return failure();
  return bytes;
}

std::string describeRefusal(llvm::MemoryBufferRef bytecode) {
  return llvm::formatv(
      "{0} is damaged, or is bytecode that this pw cannot read",
      bytecode.getBufferIdentifier());
}

} // namespace

llvm::Expected<std::string>
rewriteBytecodeHere(llvm::MemoryBufferRef bytecode) {
  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.allowUnregisteredDialects();
  std::string reason;
  ScopedDiagnosticHandler keepFirst(&context, [&](Diagnostic &diagnostic) {
    llvm::raw_string_ostream stream(reason);
    if (reason.empty())
      llvm::printEscapedString(": " + diagnostic.str().substr(0, 200), stream);
  });
  FailureOr<std::string> bytes = rewrite(bytecode, context);
  if (failed(bytes))
    return llvm::createStringError(describeRefusal(bytecode) + reason);
  return std::move(*bytes);
}

llvm::Expected<std::string> rewriteBytecode(llvm::MemoryBufferRef bytecode) {
  return runInChild(ChildTask::RewriteBytecode, bytecode,
                    describeRefusal(bytecode));
}

} // namespace pw
