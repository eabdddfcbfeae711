// Hands a program's ops to Python, for export to other formats.

#include "python/binding/Executable.h"

#include "dialects/pw/Ops.h"
#include "lib/Reference/Interpreter.h"
#include "llvm/ADT/ScopeExit.h"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

using namespace mlir;

namespace pw::python {
namespace {

nb::object convert(Attribute attribute) {
  if (auto number = dyn_cast<IntegerAttr>(attribute))
    return nb::int_(number.getValue().getSExtValue());
  if (auto text = dyn_cast<StringAttr>(attribute))
    return nb::cast(std::string_view(text.getValue()));
  if (auto list = dyn_cast<DenseI64ArrayAttr>(attribute))
    return nb::cast(list.asArrayRef().vec());
  if (auto list = dyn_cast<DenseI32ArrayAttr>(attribute))
    return nb::cast(list.asArrayRef().vec());
  auto data = dyn_cast<DenseElementsAttr>(attribute);
  if (!data)
    return nb::bool_(true);
  nb::list values;
  for (Attribute value : data.getValues<Attribute>()) {
    auto real = dyn_cast<FloatAttr>(value);
    values.append(real ? nb::float_(real.getValueAsDouble()) : convert(value));
  }
  return std::move(values);
}

class Lister {
public:
  explicit Lister(const SymbolTable &symbols) : symbols(symbols) {}

  nb::list run(func::FuncOp function) {
    for (BlockArgument argument : function.getArguments())
      add("argument", argument, {}, {});
    for (Operation &op : function.front()) {
      size_t position = ops.size();
      bool isControl = isa<ControlOpInterface>(op);
      std::vector<size_t> inputs;
      for (Value operand : op.getOperands())
        inputs.push_back(positions.at(operand));
      add(op.getName().stripDialect(),
          op.getNumResults() && !isControl ? op.getResult(0) : nullptr, inputs,
          op.getAttrs());
      if (isControl)
        for (Value result : op.getResults())
          add("result", result, {position}, {});
    }
    return ops;
  }

private:
  void add(std::string_view name, Value result,
           const std::vector<size_t> &inputs,
           ArrayRef<NamedAttribute> attributes) {
    nb::dict settings;
    for (NamedAttribute attribute : attributes) {
      auto callee = dyn_cast<FlatSymbolRefAttr>(attribute.getValue());
      settings[attribute.getName().data()] =
          callee ? Lister(symbols).run(
                       symbols.lookup<func::FuncOp>(callee.getAttr()))
                 : convert(attribute.getValue());
    }
    TensorType type{Element::i64, {}};
    if (result) {
      positions[result] = ops.size();
      type = reference::toTensorType(result.getType()).value_or(type);
    }
    ops.append(nb::make_tuple(name, inputs, getName(type.element), type.shape,
                              settings));
  }

  const SymbolTable &symbols;
  nb::list ops;
  DenseMap<Value, size_t> positions;
};

} // namespace

nb::list listOps(const Program &program) {
  auto lowered =
      inCompiler(program.getLock(),
                 [&program]() -> llvm::Expected<std::unique_ptr<Compilation>> {
                   auto compilation = std::make_unique<Compilation>(
                       program, getHost(), PipelineOptions(), Assumptions());
                   if (llvm::Error error = compilation->lowerTo(Stage::Pw))
                     return error;
                   return compilation;
                 });
  // Even reading attributes changes the context, so this needs the lock and the
  // GIL at once. A collection could free an Executable, which tries the lock.
  CompilerLock::Guard guard(program.getLock());
  llvm::scope_exit restore([&, wasCollecting = PyGC_Disable()] {
    lowered.reset();
    if (wasCollecting)
      PyGC_Enable();
  });
  SymbolTable symbols(lowered->getModule());
  return Lister(symbols).run(Program::getEntry(lowered->getModule()));
}

} // namespace pw::python
