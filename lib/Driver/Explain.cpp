#include "lib/Driver/Explain.h"

#include "dialects/kernel/Ops.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include <set>

using namespace mlir;

namespace pw {
namespace {

/// Such as "3-7, 12".
std::string formatLines(const std::set<unsigned> &lines) {
  SmallVector<std::string> runs;
  for (unsigned first : lines) {
    if (lines.contains(first - 1))
      continue;
    unsigned last = first;
    while (lines.contains(last + 1))
      ++last;
    runs.push_back(std::to_string(first) +
                   (last > first ? "-" + std::to_string(last) : ""));
  }
  return llvm::join(runs, ", ");
}

void explainKernel(Operation *op, int64_t number, llvm::raw_ostream &stream) {
  std::set<unsigned> lines;
  op->walk([&](Operation *inner) {
    if (auto place = inner->getLoc()->findInstanceOf<FileLineColLoc>())
      lines.insert(place.getLine());
  });
  stream << "kernel " << number << ": "
         << (lines.size() == 1 ? "line " : "lines ") << formatLines(lines)
         << "\n";
  for (StringRef note : op->getAttrOfType<ArrayAttr>(kernel::notesAttrName)
                            .getAsValueRange<StringAttr>())
    stream << "  " << note << "\n";
}

} // namespace

llvm::Expected<std::string> explain(Compilation &compilation) {
  if (llvm::Error error = compilation.lowerTo(Stage::Vector))
    return error;
  std::string text;
  llvm::raw_string_ostream stream(text);
  ModuleOp module = compilation.getModule();
  func::FuncOp entry = Program::getEntry(module);
  int64_t number = 0;
  for (Operation *op : findKernels(module))
    explainKernel(op, ++number, stream);
  stream << "temporaries between kernels: "
         << llvm::range_size(entry.getOps<memref::AllocOp>()) << "\n";
  return text;
}

} // namespace pw
