#include "lib/Driver/Explain.h"

#include "dialects/kernel/Figures.h"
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

bool isLoop(Operation *op) {
  return isa<kernel::LoopOp>(op) || op->hasAttr(kernel::loopingAttrName);
}

/// A loop lists its own kernels, further in.
void explainAll(Operation *around, const std::string &prefix, unsigned depth,
                llvm::raw_ostream &stream) {
  for (auto [position, op] : llvm::enumerate(findKernels(around))) {
    std::string number = prefix + std::to_string(position + 1);
    stream.indent(2 * depth) << nameKernel(op, number) << "\n";
    for (StringRef note : op->getAttrOfType<ArrayAttr>(kernel::notesAttrName)
                              .getAsValueRange<StringAttr>())
      stream.indent(2 * depth + 2) << note << "\n";
    if (isLoop(op))
      explainAll(op, number + ".", depth + 1, stream);
  }
}

} // namespace

std::string nameKernel(Operation *kernel, StringRef number) {
  std::set<unsigned> lines;
  kernel->walk([&](Operation *inner) {
    if (auto place = inner->getLoc()->findInstanceOf<FileLineColLoc>())
      lines.insert(place.getLine());
  });
  return llvm::formatv("{0} {1}: {2} {3}", isLoop(kernel) ? "loop" : "kernel",
                       number, lines.size() == 1 ? "line" : "lines",
                       formatLines(lines));
}

std::vector<int64_t> listSizes(ArrayRef<View> inputs) {
  std::vector<int64_t> sizes;
  for (const View &input : inputs)
    llvm::append_range(sizes, input.shape);
  for (const View &input : inputs)
    if (!input.isContiguous())
      llvm::append_range(sizes, ArrayRef(input.strides, input.shape.size()));
  return sizes;
}

llvm::Error lowerWithFigures(Compilation &compilation,
                             ArrayRef<int64_t> sizes) {
  if (llvm::Error error = compilation.lowerTo(Stage::Kernel))
    return error;
  func::FuncOp entry = Program::getEntry(compilation.getModule());
  entry->setAttr(kernel::exampleAttrName,
                 DenseI64ArrayAttr::get(entry.getContext(), sizes));
  return compilation.lowerTo(Stage::Vector);
}

llvm::Expected<std::string> explain(Compilation &compilation,
                                    ArrayRef<int64_t> sizes) {
  if (llvm::Error error = lowerWithFigures(compilation, sizes))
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
