#include "passes/Autodiff/ShapeClasses.h"

#include "dialects/pw/Ops.h"

using namespace mlir;

namespace pw {
namespace {

/// Beyond this, a shape counts as a new one, which keeps the analysis linear.
constexpr size_t maxSources = 16;

/// Whether the types prove that a pointwise op does not stretch this operand.
bool hasResultShape(OpOperand &use) {
  auto type = cast<RankedTensorType>(use.get().getType());
  // No other operand may add an axis, or a size where this one could have 1.
  return llvm::all_of(use.getOwner()->getOperands(), [&](Value operand) {
    ArrayRef<int64_t> other =
        cast<RankedTensorType>(operand.getType()).getShape();
    if (operand == use.get())
      return true;
    return other.size() <= type.getShape().size() &&
           llvm::all_of_zip(other, type.getShape().take_back(other.size()),
                            [](int64_t theirs, int64_t own) {
                              return theirs == 1 ||
                                     (own != 1 && ShapedType::isStatic(own));
                            });
  });
}

} // namespace

ShapeClasses::ShapeClasses(func::FuncOp function) {
  for (Value argument : function.getArguments())
    classify(argument, nullptr);
  for (Operation &op : function.front()) {
    // An open body uses values from outside.
    for (Value operand : op.getOperands())
      if (!classes.contains(operand))
        classify(operand, nullptr);
    for (Value result : op.getResults())
      classify(result, &op);
  }
}

Value ShapeClasses::getLeader(Value value) const {
  const auto *entry = classes.lookup(value);
  return entry ? entry->second : value;
}

void ShapeClasses::classify(Value value, Operation *op) {
  if (isa<RankedTensorType>(value.getType()))
    classes[value] = &*leaders.try_emplace(findSources(value, op), value).first;
}

ShapeClasses::Sources ShapeClasses::findSources(Value value,
                                                Operation *op) const {
  auto type = cast<RankedTensorType>(value.getType());
  if (type.getRank() == 0)
    return {};
  if (type.hasStaticShape())
    return {
        type.clone(Float32Type::get(type.getContext())).getAsOpaquePointer()};
  if (op && op->hasTrait<ShapedLike<0>::Impl>())
    return classes.at(op->getOperand(0))->first;
  if (op && op->hasTrait<ShapedLike<1>::Impl>())
    return classes.at(op->getOperand(1))->first;
  Sources sources;
  if (op && op->hasTrait<Broadcasts>()) {
    for (OpOperand &use : op->getOpOperands()) {
      const Sources &own = classes.at(use.get())->first;
      if (hasResultShape(use))
        return own;
      Sources both;
      std::ranges::set_union(sources, own, std::back_inserter(both));
      sources = std::move(both);
    }
  }
  if (sources.empty() || sources.size() > maxSources)
    return {value.getAsOpaquePointer()};
  return sources;
}

} // namespace pw
