// Functions whose derivative is given by pw.custom_vjp or pw.custom_jvp: how
// the sweeps call a rule, and the rules that follow from those given.

#include "passes/Autodiff/Deriver.h"
#include "passes/Transforms/Calls.h"

using namespace mlir;

namespace pw {
namespace {

/// NaN where anything is chosen. Unlike a weight, it shows what it reaches
/// through a rule even where a slope is 0 or terms cancel.
Expr markChosen(const Masked &seed) {
  Expr marks = seed.value.constant(NAN).apply<ExpandOp>(seed.value);
  return Masked{marks, seed.mask}.cleared();
}

} // namespace

SmallVector<Masked, 2> applyCustomRule(OpBuilder &builder, func::CallOp call,
                                       func::FuncOp rule,
                                       ArrayRef<Masked> seeds,
                                       ValueRange seeded, ValueRange derived) {
  auto at = [&](Value value) { return Expr(builder, call.getLoc(), value); };
  auto callRule = [&](function_ref<Expr(const Masked &)> getSeed) {
    SmallVector<Value> operands(call.getOperands());
    for (auto [primal, seed] : llvm::zip_equal(seeded, seeds))
      operands.push_back(seed.value ? getSeed(seed) : at(primal).zeros());
    return callWithCasts(builder, call.getLoc(), rule, operands);
  };
  ValueRange values = callRule(std::mem_fn(&Masked::cleared)), probes;
  if (anyHasMask(seeds))
    probes = callRule(markChosen);
  bool isLocal = llvm::none_of(seeds, std::mem_fn(&Masked::hasLastingMask));
  SmallVector<Masked, 2> derivatives;
  for (auto [number, primal] : llvm::enumerate(derived)) {
    Expr value = at(values[number]).apply<ConformOp>(primal), reached;
    if (!probes.empty()) {
      reached = at(probes[number]).apply<IsNanOp>();
      reached = reached | value.apply<NeOp>(0.0);
    }
    derivatives.push_back(
        {value, reached, true, isLocal, anyHasGaps(seeds) ? value : Expr()});
  }
  return derivatives;
}

func::FuncOp Deriver::getRule(func::FuncOp function,
                              StringRef attribute) const {
  auto name = function->getAttrOfType<FlatSymbolRefAttr>(attribute);
  return name ? symbols.lookup<func::FuncOp>(name.getAttr()) : nullptr;
}

func::FuncOp Deriver::getForwardRule(func::CallOp call) {
  func::FuncOp rule = getRule(getCallee(call), customJvpAttrName);
  if (!rule)
    call.emitError() << "pw.jvp cannot pass through " << call.getCalleeAttr()
                     << ", which has a " << customVjpAttrName << " but no "
                     << customJvpAttrName;
  return rule;
}

func::FuncOp Deriver::getReverseRule(func::CallOp call) {
  func::FuncOp callee = getCallee(call);
  if (func::FuncOp rule = getRule(callee, customVjpAttrName))
    return rule;
  func::FuncOp forward = getRule(callee, customJvpAttrName);
  return writeOnce(
      call, forward, "transposed", {}, callee.getNumArguments(),
      [&] { return transposeRule(forward, callee.getNumArguments()); });
}

/// A forward rule is linear in its tangents, so its vjp by them is the same at
/// any tangents. It is taken at 0.
Draft Deriver::transposeRule(func::FuncOp rule, unsigned arguments) {
  Draft function = copyFlat(rule);
  if (!function)
    return nullptr;
  auto tangents =
      llvm::to_vector(llvm::seq<int64_t>(arguments, rule.getNumArguments()));
  // A linear function is often its own rule. Applied to tangents it stands for
  // its body, since its rule is the one that is being written.
  for (bool hasChanged = true; std::exchange(hasChanged, false);) {
    DenseSet<Value> active = findActiveValues(*function, tangents, symbols);
    for (func::CallOp call :
         llvm::to_vector(function->getOps<func::CallOp>())) {
      if (getCallee(call)->hasAttr(customVjpAttrName) ||
          llvm::none_of(call.getResults(),
                        [&](Value result) { return active.contains(result); }))
        continue;
      inlineCall(call, getCallee(call));
      hasChanged = true;
    }
    if (hasChanged && failed(flatten(*function)))
      return nullptr;
  }
  if (failed(appendReverse(*function, tangents, *this, [&](Expr result) {
        return Masked{appendSeed(*function, result)};
      })))
    return nullptr;

  Block &body = function->front();
  auto builder = OpBuilder::atBlockBegin(&body);
  BitVector unused(body.getNumArguments());
  for (auto [primal, position] : llvm::zip_equal(
           getFloats(body.getArguments().take_front(arguments)), tangents)) {
    Value tangent = body.getArgument(position);
    tangent.replaceAllUsesWith(
        Expr(builder, rule.getLoc(), primal).zeros().retype(tangent.getType()));
    unused.set(position);
  }
  (void)function->eraseArguments(unused);
  setResults(*function,
             body.getTerminator()->getOperands().take_back(tangents.size()));
  cleanUp(*function);
  return function;
}

func::FuncOp Deriver::getBatchedCallee(func::CallOp call,
                                       ArrayRef<int64_t> over, int64_t size) {
  func::FuncOp single = getCallee(call);
  func::FuncOp batched = writeOnce(call, single, "batched", over, size, [&] {
    Draft flat = copyFlat(single, false);
    return flat ? applyToBatch(*flat, over, size, *this) : nullptr;
  });
  if (batched && !hasCustomRule(batched))
    for (StringRef attribute : {customVjpAttrName, customJvpAttrName})
      if (single->hasAttr(attribute))
        batchRule(single, batched, attribute, over, size);
  return batched;
}

/// The new rule holds a pw.vmap of the old one. That is resolved later, because
/// a rule may call the function that it belongs to.
void Deriver::batchRule(func::FuncOp single, func::FuncOp batched,
                        StringRef attribute, ArrayRef<int64_t> over,
                        int64_t size) {
  func::FuncOp rule = getRule(single, attribute);
  bool isForward = attribute == customJvpAttrName;
  SmallVector<bool> floatIsMapped;
  for (auto [position, type] : llvm::enumerate(single.getArgumentTypes()))
    if (isFloatTensor(type))
      floatIsMapped.push_back(
          llvm::is_contained(over, static_cast<int64_t>(position)));
  SmallVector<int64_t> mapped(over);
  for (unsigned first = single.getNumArguments(), position = first;
       position < rule.getNumArguments(); ++position)
    if (!isForward || floatIsMapped[position - first])
      mapped.push_back(position);

  SmallVector<Type> inputs(rule.getArgumentTypes());
  for (int64_t position : mapped)
    inputs[position] = prependSizes(size, inputs[position]);
  OpBuilder builder(rule.getContext());
  func::FuncOp function = startFunction(builder, rule, inputs).release();
  function.setName((rule.getName() + "_batched").str());
  SmallVector<Value> results =
      VmapOp::create(builder, rule.getLoc(),
                     llvm::map_to_vector(
                         rule.getResultTypes(),
                         [&](Type type) { return prependSizes(size, type); }),
                     function.getArguments(), rule.getName(), mapped)
          .getResults();
  // An argument that all examples share gets the sum of their gradients.
  for (auto [result, isMapped] : llvm::zip(results, floatIsMapped))
    if (!isForward && !isMapped)
      result = Expr(builder, rule.getLoc(), result).sum({0}, false);
  setResults(function, results);
  batched->setAttr(attribute, FlatSymbolRefAttr::get(symbols.insert(
                                  function, std::next(rule->getIterator()))));
  pending.push_back(function);
}

} // namespace pw
