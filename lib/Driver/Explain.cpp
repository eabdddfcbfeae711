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

/// A loop lists its own kernels, further in.
void explainAll(Operation *around, const std::string &prefix, unsigned depth,
                llvm::raw_ostream &stream) {
  for (auto [position, op] : llvm::enumerate(findKernels(around))) {
    std::set<unsigned> lines;
    op->walk([&](Operation *inner) {
      if (auto place = inner->getLoc()->findInstanceOf<FileLineColLoc>())
        lines.insert(place.getLine());
    });
    std::string number = prefix + std::to_string(position + 1);
    bool isLoop = isa<kernel::LoopOp>(op) || op->hasAttr(kernel::loopingAttrName);
    stream.indent(2 * depth)
        << (isLoop ? "loop " : "kernel ") << number << ": "
        << (lines.size() == 1 ? "line " : "lines ") << formatLines(lines) << "\n";
    for (StringRef note : op->getAttrOfType<ArrayAttr>(kernel::notesAttrName)
                              .getAsValueRange<StringAttr>())
      stream.indent(2 * depth + 2) << note << "\n";
    if (isLoop)
      explainAll(op, number + ".", depth + 1, stream);
  }
}

} // namespace

llvm::Expected<std::string> explain(Compilation &compilation) {
  if (llvm::Error error = compilation.lowerTo(Stage::Vector))
    return error;
  std::string text;
  llvm::raw_string_ostream stream(text);
  func::FuncOp entry = Program::getEntry(compilation.getModule());
  explainAll(entry, "", 0, stream);
  stream << "temporaries between kernels: "
         << llvm::range_size(entry.getOps<memref::AllocOp>()) << "\n";
  return text;
}

} // namespace pw
