// The programs that are made from another one.

#include "lib/Driver/Program.h"

#include "dialects/pw/Ops.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/Pass/PassManager.h"
#include "passes/Autodiff/Passes.h"

using namespace mlir;
using llvm::Error;
using llvm::Expected;

namespace pw {

Expected<Program> Program::withGradients(ArrayRef<int64_t> wrt) const {
  return wrapInVjp(wrt, false);
}
Expected<Program> Program::withVjp(ArrayRef<int64_t> wrt) const {
  return wrapInVjp(wrt, true);
}

Expected<Program> Program::wrapInVjp(ArrayRef<int64_t> wrt,
                                     bool takesCotangents) const {
  Program copy = clone();
  func::FuncOp inner = getEntry(*copy.module),
               outer = inner.cloneWithoutRegions();
  inner.setPrivate();
  outer->removeAttr(customVjpAttrName);
  outer->removeAttr(customJvpAttrName);
  SymbolTable(*copy.module).insert(outer);
  auto builder =
      ImplicitLocOpBuilder::atBlockEnd(inner.getLoc(), outer.addEntryBlock());
  if (Error error = diagnose([&] {
        return verifyWrt(inner, wrt, [&] { return inner.emitError(); });
      }))
    return error;

  SmallVector<Value> operands(outer.getArguments());
  // The call gives only shapes.
  for (Value result :
       func::CallOp::create(builder, inner, operands).getResults()) {
    Expr like(builder, builder.getLoc(), result);
    if (!isFloatTensor(like.getType()))
      continue;
    if (takesCotangents)
      (void)outer.insertArgument(outer.getNumArguments(), like.getType(),
                                 nullptr, builder.getLoc());
    operands.push_back(takesCotangents
                           ? outer.getArguments().back()
                           : Value(like.constant(1).apply<ExpandOp>(like)));
  }
  for (int64_t position : wrt)
    (void)outer.insertResult(outer.getNumResults(),
                             inner.getArgumentTypes()[position], nullptr);
  func::ReturnOp::create(builder, VjpOp::create(builder, outer.getResultTypes(),
                                                operands, inner.getName(), wrt)
                                      .getResults());
  (void)copy.readSignature();
  copy.signature.name = signature.name;
  llvm::copy(signature.argumentNames, copy.signature.argumentNames.begin());
  return copy;
}

Expected<std::pair<Program, Program>>
Program::split(ArrayRef<int64_t> wrt) const {
  Program forward = clone();
  if (Error error = diagnose([&] {
        PassManager manager(module.get().getContext());
        manager.addPass(createAutodiffPass(
            {getEntry(*module).getName().str(), llvm::to_vector(wrt)}));
        return manager.run(*forward.module);
      }))
    return error;
  Program backward = forward.clone();
  std::string name = getEntry(*module).getName().str();
  if (Error error = llvm::joinErrors(forward.selectEntry(name + "_forward"),
                                     backward.selectEntry(name + "_backward")))
    return error;
  forward.signature.argumentNames = signature.argumentNames;
  return std::pair(std::move(forward), std::move(backward));
}

Expected<Program> Program::withResults(ArrayRef<int64_t> positions) const {
  Program copy = clone();
  func::FuncOp entry = getEntry(*copy.module);
  Operation *terminator = entry.front().getTerminator();
  SmallVector<Value> kept;
  for (int64_t position : positions) {
    if (position < 0 || position >= entry.getNumResults())
      return makeError("@{0} has no result {1}", signature.name, position);
    kept.push_back(terminator->getOperand(position));
  }
  terminator->setOperands(kept);
  entry.removeArgAttrsAttr();
  entry.removeResAttrsAttr();
  entry.setType(FunctionType::get(entry.getContext(), entry.getArgumentTypes(),
                                  terminator->getOperandTypes()));
  (void)copy.readSignature();
  return copy;
}

Expected<Program> Program::bind(const Binding &binding) const {
  size_t kept = binding.shapes.size();
  if (kept + binding.constants.size() != signature.arguments.size() ||
      binding.argumentNames.size() != kept ||
      binding.resultNames.size() != signature.results.size())
    return makeError("@{0} has other arguments or results", signature.name);
  Program copy = clone();
  func::FuncOp entry = getEntry(*copy.module);
  auto builder = OpBuilder::atBlockBegin(&entry.front());
  for (auto [position, shape] : llvm::enumerate(binding.shapes))
    entry.setArgAttr(position, sizesAttrName,
                     builder.getDenseI64ArrayAttr(shape));
  for (const Tensor &constant : binding.constants) {
    BlockArgument argument = entry.getArgument(kept);
    auto type =
        cast<RankedTensorType>(argument.getType()).clone(constant.type.shape);
    size_t bytes = constant.type.getBytes().value_or(0);
    auto data = constant.type.element == Element::i1
                    ? DenseElementsAttr::get(
                          type, ArrayRef(constant.data<bool>(), bytes))
                    : DenseElementsAttr::getFromRawBuffer(
                          type, {constant.data<char>(), bytes});
    Value value = ConstantOp::create(builder, argument.getLoc(), type,
                                     cast<DenseIntOrFPElementsAttr>(data));
    argument.replaceAllUsesWith(
        Expr(builder, argument.getLoc(), value).retype(argument.getType()));
    (void)entry.eraseArgument(kept);
  }
  (void)copy.readSignature();
  copy.signature.argumentNames = binding.argumentNames;
  copy.signature.resultNames = binding.resultNames;
  return copy;
}

std::vector<int64_t> Program::findResultSources() const {
  Block &body = getEntry(*module).front();
  DenseMap<Value, int64_t> firsts;
  for (BlockArgument argument : body.getArguments())
    firsts[argument] = argument.getArgNumber();
  std::vector<int64_t> sources;
  for (Value result : body.getTerminator()->getOperands())
    sources.push_back(
        firsts.try_emplace(result, body.getNumArguments() + sources.size())
            .first->second);
  return sources;
}

std::string Program::printFunctions(StringRef prefix) const {
  OwningOpRef<ModuleOp> copy = cloneModule();
  StringRef entry = prefix.empty() ? "main" : prefix;
  DenseMap<StringAttr, FlatSymbolRefAttr> names;
  for (auto function : copy->getOps<func::FuncOp>()) {
    auto name = StringAttr::get(
        copy->getContext(), function.isPublic()
                                ? entry.str()
                                : (entry + "." + Twine(names.size())).str());
    names[function.getSymNameAttr()] = FlatSymbolRefAttr::get(name);
    function.setSymNameAttr(name);
    if (!prefix.empty())
      function.setPrivate();
  }
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](FlatSymbolRefAttr symbol) {
    return names.lookup_or(symbol.getAttr(), symbol);
  });
  replacer.recursivelyReplaceElementsIn(*copy);
  std::string text;
  llvm::raw_string_ostream stream(text);
  for (Operation &function : *copy->getBody()) {
    function.print(stream, OpPrintingFlags().enableDebugInfo().useLocalScope());
    stream << '\n';
  }
  return text;
}

Program Program::inDoublePrecision() const {
  Program copy = clone();
  Type f64 = Float64Type::get(module.get().getContext());
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](FloatType) { return f64; });
  replacer.addReplacement([&](DenseFPElementsAttr data) -> Attribute {
    return data.mapValues(f64, [](const APFloat &x) {
      return APFloat(x.convertToDouble()).bitcastToAPInt();
    });
  });
  replacer.recursivelyReplaceElementsIn(*copy.module, true, false, true);
  getEntry(*copy.module).removeArgAttrsAttr();
  (void)copy.readSignature();
  return copy;
}

} // namespace pw
