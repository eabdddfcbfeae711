#include "lib/Driver/Explain.h"

#include "dialects/kernel/Figures.h"
#include "dialects/kernel/Ops.h"
#include "lib/Driver/Estimate.h"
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

/// A block that runs a few small kernels once has none.
bool hasSteps(Operation *op) {
  return op->walk([](kernel::LoopOp) { return WalkResult::interrupt(); })
      .wasInterrupted();
}

bool isLoop(Operation *op) {
  return isa<kernel::LoopOp>(op) || op->hasAttr(kernel::loopingAttrName);
}

struct Entry {
  unsigned depth;
  std::string heading;
  std::vector<std::string> notes;
};

/// A loop lists its own kernels, further in. Each op's location gets the
/// position of its entry, and later passes hand that on to its launch.
void listEntries(Operation *around, const std::string &prefix, unsigned depth,
                 std::vector<Entry> &entries) {
  for (auto [position, op] : llvm::enumerate(findKernels(around))) {
    std::string number = prefix + std::to_string(position + 1);
    op->setLoc(FusedLoc::get(op->getContext(), op->getLoc(),
                             Builder(op).getIndexAttr(std::ssize(entries))));
    entries.push_back({depth, nameKernel(op, number), {}});
    for (StringRef note : op->getAttrOfType<ArrayAttr>(kernel::notesAttrName)
                              .getAsValueRange<StringAttr>())
      entries.back().notes.emplace_back(note);
    if (isLoop(op))
      listEntries(op, number + ".", depth + 1, entries);
  }
}

/// Adds a note to each kernel, and returns the lines on the whole call.
llvm::Expected<std::string> addEstimates(Compilation &compilation,
                                         ArrayRef<int64_t> sizes,
                                         MutableArrayRef<Entry> entries) {
  llvm::Expected<RecordedCall> call = recordCall(compilation, sizes);
  if (!call)
    return call.takeError();
  llvm::Expected<estimate::Estimate> found =
      estimate::predict(call->recording, call->gpu);
  if (!found)
    return found.takeError();
  std::string text = llvm::formatv(
      "estimate for {0}: {1:f1} us for a call, with {2:f1} us of the device "
      "and {3:f1} us of the host\n",
      call->gpu.name, found->microseconds, found->deviceMicroseconds,
      found->hostMicroseconds);
  for (const auto &[name, part] : found->parts) {
    std::string cost = "takes " + describe(part, call->gpu);
    auto place = dyn_cast_or_null<FusedLocWith<IntegerAttr>>(
        call->locations.lookup(name));
    if (place)
      entries[place.getMetadata().getInt()].notes.push_back(cost);
    else
      text += llvm::formatv("  {0} {1}\n", name, cost);
  }
  return text;
}

} // namespace

std::string nameKernel(Operation *kernel, StringRef number) {
  std::set<unsigned> lines;
  kernel->walk([&](Operation *inner) {
    if (auto place = inner->getLoc()->findInstanceOf<FileLineColLoc>())
      lines.insert(place.getLine());
  });
  return llvm::formatv("{0} {1}: {2} {3}", hasSteps(kernel) ? "loop" : "kernel",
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
  std::vector<Entry> entries;
  listEntries(entry, "", 0, entries);
  size_t temporaries = llvm::range_size(entry.getOps<memref::AllocOp>());
  std::string estimates;
  if (compilation.getBackend() == Backend::Cuda)
    if (llvm::Error error =
            addEstimates(compilation, sizes, entries).moveInto(estimates))
      estimates = "no estimate: " + toString(std::move(error)) + "\n";
  for (const auto &[depth, heading, notes] : entries) {
    stream.indent(2 * depth) << heading << "\n";
    for (const std::string &note : notes)
      stream.indent(2 * depth + 2) << note << "\n";
  }
  stream << "temporaries between kernels: " << temporaries << "\n" << estimates;
  return text;
}

} // namespace pw
