// Another project's tool, built on the installed dialect and one of its passes.

#include "dialects/pw/Ops.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "passes/Autodiff/Passes.h"

int main(int, char **argv) {
  mlir::MLIRContext context;
  context.loadDialect<pw::PwDialect, mlir::func::FuncDialect>();
  auto module = mlir::parseSourceFile<mlir::ModuleOp>(argv[1], &context);
  mlir::PassManager manager(&context);
  manager.addPass(pw::createAutodiffPass({"main", {}}));
  if (!module || mlir::failed(manager.run(*module)))
    return 1;
  module->print(llvm::outs());
  return 0;
}
