// Gives editors diagnostics, completion and navigation in pw programs.

#include "lib/Driver/Bytecode.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"
#include "passes/Pipelines/Pipelines.h"
#include "tools/Tool.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/LSP/Protocol.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace llvm;

namespace {

/// The server reads a file of bytecode itself, and offers no way to refuse one.
/// So one that would crash or hang it ends it with an error.
void checkBytecode(StringRef path) {
  if (!sys::fs::is_regular_file(path))
    return;
  auto file = MemoryBuffer::getFile(path);
  if (file && mlir::isBytecode(**file))
    pw::check(handleErrors(pw::rewriteBytecode(**file).takeError(),
                           [](std::unique_ptr<StringError> error) -> Error {
                             if (error->convertToErrorCode() ==
                                 std::errc::owner_dead)
                               return Error(std::move(error));
                             return Error::success();
                           }));
}

} // namespace

int main(int argc, char **argv) {
  pw::startTool(argc, argv);
  mlir::DialectRegistry registry;
  pw::registerDialects(registry);
  auto getRegistry = [&](const lsp::URIForFile &uri) -> auto & {
    checkBytecode(uri.file());
    return registry;
  };
  return mlir::failed(mlir::MlirLspServerMain(argc, argv, getRegistry));
}
