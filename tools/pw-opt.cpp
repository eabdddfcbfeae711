// Runs passes on a program, and prints the result.

#include "lib/Driver/Source.h"
#include "lib/IO/IO.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "passes/Pipelines/Pipelines.h"
#include "tools/Tool.h"
#include "llvm/Support/InitLLVM.h"

using namespace llvm;

int main(int argc, char **argv) {
  InitLLVM init(argc, argv);
  pw::startTool(argc, argv);
  mlir::DialectRegistry registry;
  pw::registerDialects(registry);
  pw::registerPasses();
  auto [inputPath, outputPath] = mlir::registerAndParseCLIOptions(
      argc, argv, "pw's optimiser and compiler passes\n", registry);
  auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return mlir::asMainReturnCode(
        mlir::MlirOptMain(argc, argv, inputPath, outputPath, registry));

  // Unlike upstream's main, this keeps the old output file when a pass fails.
  std::string text;
  raw_string_ostream buffer(text);
  if (failed(mlir::MlirOptMain(buffer, pw::check(pw::readSource(inputPath)),
                               registry, config))) {
    outs() << (outputPath == "-" ? text : "");
    return 1;
  }
  if (outputPath == "-")
    outs() << text;
  else
    pw::check(pw::writeFiles(
        {{outputPath, [&](raw_ostream &stream) { stream << text; }}}));
  return pw::finish();
}
