// Tells why a program became the kernels that it did, from the notes that the
// passes left on them.

#include "lib/Driver/Compile.h"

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

void explainKernel(kernel::ParallelOp parallel, int64_t number,
                   llvm::raw_ostream &stream) {
  std::set<unsigned> lines;
  parallel.walk([&](Operation *op) {
    if (auto place = op->getLoc()->findInstanceOf<FileLineColLoc>())
      lines.insert(place.getLine());
  });
  stream << "kernel " << number << ": "
         << (lines.size() == 1 ? "line " : "lines ") << formatLines(lines)
         << "\n";
  for (StringRef note :
       parallel->getAttrOfType<ArrayAttr>(kernel::notesAttrName)
           .getAsValueRange<StringAttr>())
    stream << "  " << note << "\n";
}

} // namespace

void explain(ModuleOp module, llvm::raw_ostream &stream) {
  func::FuncOp entry = Program::getEntry(module);
  int64_t number = 0;
  for (auto parallel : entry.getOps<kernel::ParallelOp>())
    explainKernel(parallel, ++number, stream);
  stream << "temporaries between kernels: "
         << llvm::range_size(entry.getOps<memref::AllocOp>()) << "\n";
}

} // namespace pw
