// Replaces a function on tensors with kernels on buffers, in four parts.
// Updates decides which tensors are overwritten in place, groupOps decides
// which kernel computes what, Buffers gives each stored tensor its memory, and
// writeKernels builds the kernel.fused ops.

#include "passes/Fusion/KernelWriter.h"
#include "passes/Fusion/Passes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace pw::fusion;

namespace pw {

#define GEN_PASS_DEF_FUSEPASS
#include "passes/Fusion/Passes.h.inc"

namespace {

SmallVector<Value> addBuffers(Block &body, TypeRange tensors, Location loc) {
  SmallVector<Value> buffers;
  for (Type tensor : tensors)
    buffers.push_back(body.addArgument(
        kernel::getBufferType(getStorageType(getElementTypeOrSelf(tensor))),
        loc));
  return buffers;
}

/// Adds an argument for each size of `tensor`, in place of its tensor.dim ops.
void addSizes(Block &body, BlockArgument tensor) {
  SmallVector<Value> sizes;
  for (int64_t axis = 0; axis < cast<ShapedType>(tensor.getType()).getRank();
       ++axis)
    sizes.push_back(
        body.addArgument(IndexType::get(tensor.getContext()), tensor.getLoc()));
  for (Operation *user : tensor.getUsers())
    if (auto dim = dyn_cast<tensor::DimOp>(user))
      dim.replaceAllUsesWith(sizes[dim.getConstantIndex().value_or(0)]);
}

/// The same for the strides of an argument that is not contiguous.
void addStrides(func::FuncOp function, BlockArgument tensor) {
  auto given = function.getArgAttrOfType<DenseI64ArrayAttr>(
      tensor.getArgNumber(), kernel::stridesAttrName);
  for (int64_t axis = 0; given && axis < given.size(); ++axis) {
    Value argument = function.front().addArgument(
        IndexType::get(tensor.getContext()), tensor.getLoc());
    for (Operation *user : tensor.getUsers())
      if (auto stride = dyn_cast<kernel::StrideOp>(user);
          stride && std::cmp_equal(stride.getAxis(), axis))
        stride.replaceAllUsesWith(argument);
  }
}

/// Leaves on the loop what --explain reports.
void describe(kernel::LoopOp loop, Sizes &sizes) {
  auto format = [](Size size) {
    std::optional<int64_t> known = getConstantIntValue(size);
    return known ? std::to_string(*known) : "?";
  };
  auto countBytes = [&](MutableArrayRef<OpOperand> uses) {
    Size total = sizes.constant(0);
    for (OpOperand &use : uses) {
      Shape factors = getShape(use.get(), sizes);
      factors.push_back(
          sizes.constant(kernel::getByteWidth(use.get().getType())));
      total = sizes.add(total, sizes.product(factors));
    }
    return format(total);
  };
  std::string steps = format(loop.getSteps()) + " steps";
  if (loop.getGuarded())
    steps = isOneInteger(loop.getSteps()) ? "one step or none"
                                          : "steps while its condition holds";
  kernel::addNote(loop, "takes " + steps + ", carries " +
                            countBytes(loop.getNext()) + " bytes, and stores " +
                            countBytes(loop.getSlabs()) + " at each step");
}

/// Loops stay in their order, so the one that gave the sizes has ended.
void loadSizes(func::FuncOp function, Buffers &buffers, Sizes &sizes) {
  for (auto read : kernel::listOps<tensor::ExtractOp>(function)) {
    Point point{{getAsOpFoldResult(read.getIndices().front()), {}}};
    auto [buffer, position] = buffers.find({read.getTensor(), point, true}, 0);
    Value index = sizes.value(position.offset);
    OpBuilder builder(read);
    read.replaceAllUsesWith(
        memref::LoadOp::create(builder, read.getLoc(), buffer, index)
            .getResult());
  }
}

/// Leaves each loop with its kernels alone.
void dropTensors(func::FuncOp function) {
  for (kernel::LoopOp loop : kernel::listOps<kernel::LoopOp>(function)) {
    loop.getBody()->getTerminator()->setOperands({});
    loop.getCarriesMutable().clear();
  }
  kernel::eraseDeadOps(function.front());
  for (kernel::LoopOp loop : kernel::listOps<kernel::LoopOp>(function)) {
    OpBuilder builder(loop);
    auto bare = kernel::LoopOp::create(builder, loop.getLoc(), TypeRange(),
                                       loop.getSteps(), ValueRange(),
                                       ArrayRef<int64_t>());
    if (loop.getFlag())
      bare.getFlagMutable().assign(loop.getFlag());
    bare.setIndependent(loop.getIndependent());
    bare.setOrdered(loop.getOrdered());
    bare->setDiscardableAttrs(loop->getDiscardableAttrDictionary());
    loop.getBody()->eraseArguments(1, loop.getCurrent().size());
    bare.getRegion().takeBody(loop.getRegion());
    loop.getTaken().replaceAllUsesWith(bare.getTaken());
    loop.erase();
  }
}

void fuse(func::FuncOp function) {
  Block &body = function.front();
  Operation *terminator = body.getTerminator();
  FunctionType type = function.getFunctionType();
  SmallVector<Value> arguments =
      addBuffers(body, type.getInputs(), function.getLoc());
  SmallVector<Value> results =
      addBuffers(body, type.getResults(), function.getLoc());

  settleInvariants(function);
  Sizes sizes(function);
  Updates updates(function, sizes);
  CostModel costs(function);
  Plan plan = groupOps(function, updates, costs, sizes);
  Buffers buffers(function, arguments, results, updates, plan, costs, sizes);
  writeKernels(body, plan, buffers, sizes);
  loadSizes(function, buffers, sizes);

  SmallVector<Value> resultSizes;
  for (Value result : terminator->getOperands()) {
    if (auto cast = result.getDefiningOp<tensor::CastOp>())
      result = cast.getSource();
    for (Size size : getShape(result, sizes))
      resultSizes.push_back(sizes.value(size));
  }
  terminator->setOperands(resultSizes);
  for (kernel::LoopOp loop : kernel::listOps<kernel::LoopOp>(function))
    describe(loop, sizes);
  dropTensors(function);
  for (unsigned i = 0; i < type.getNumInputs(); ++i)
    addSizes(body, body.getArgument(i));
  for (unsigned i = 0; i < type.getNumInputs(); ++i)
    addStrides(function, body.getArgument(i));
  kernel::eraseDeadOps(body);
  body.eraseArguments(0, type.getNumInputs());
  function.removeArgAttrsAttr();
  function.removeResAttrsAttr();
  function.setType(FunctionType::get(function.getContext(),
                                     body.getArgumentTypes(),
                                     terminator->getOperandTypes()));
}

struct Fuse : impl::FusePassBase<Fuse> {
  void runOnOperation() override {
    for (auto function :
         llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      if (function.isDeclaration())
        continue;
      if (failed(checkFusable(function)))
        return signalPassFailure();
      fuse(function);
    }
  }
};

} // namespace
} // namespace pw
