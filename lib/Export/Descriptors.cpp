// Each exported function puts its parameters in an array, and hands that to the
// runtime with its pwrt_function.

#include "lib/Export/Export.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace pw {
namespace {

class DescriptorWriter {
public:
  explicit DescriptorWriter(Module &module)
      : module(module), builder(module.getContext()),
        pointer(builder.getPtrTy()), null(Constant::getNullValue(pointer)) {}

  void write(const Interface &interface, ArrayRef<int64_t> levels) {
    SmallVector<Constant *> descriptors;
    for (const ExportedFunction &function : interface.functions) {
      descriptors.push_back(describe(function, levels));
      for (bool ofShapes : {false, true})
        writeEntry(function, interface.form, descriptors.back(), ofShapes);
    }
    if (interface.form == Form::Freestanding)
      return;
    forward(interface.prefix + "_error", "pwrt_error",
            FunctionType::get(pointer, false));
    forward(
        interface.prefix + "_set_threads", "pwrt_set_threads",
        FunctionType::get(builder.getVoidTy(), builder.getInt32Ty(), false));
    // Two static libraries could not both have it.
    if (interface.form == Form::Static)
      return;
    GlobalVariable *library =
        define({word(PW_LIBRARY_VERSION), word(descriptors.size()),
                define(descriptors)});
    library->setName("pw_library");
    library->setLinkage(GlobalValue::ExternalLinkage);
  }

private:
  Constant *word(uint64_t value) { return builder.getInt64(value); }
  Constant *text(StringRef value) {
    return builder.CreateGlobalString(value, "", 0, &module);
  }
  GlobalVariable *define(ArrayRef<Constant *> words) {
    Constant *value = ConstantStruct::getAnon(module.getContext(), words);
    return new GlobalVariable(module, value->getType(), false,
                              GlobalValue::PrivateLinkage, value);
  }
  Constant *refer(const std::string &symbol) {
    return module.getOrInsertGlobal(symbol, builder.getInt8Ty());
  }

  Constant *describe(const ExportedFunction &function,
                     ArrayRef<int64_t> levels) {
    const Signature &signature = function.program->getSignature();
    SmallVector<Constant *> types, codes;
    auto addType = [&](const TensorType &type, std::optional<size_t> host,
                       StringRef name) {
      types.append({word(static_cast<uint64_t>(type.element)),
                    word(type.shape.size()), word(host.value_or(-1))});
      for (size_t axis = 0; axis < PW_MAX_RANK; ++axis)
        types.push_back(word(axis < type.shape.size() ? type.shape[axis] : 0));
      types.push_back(text(name));
    };
    ArrayRef<std::string> names = function.parameters;
    for (auto [type, own] : zip(signature.arguments, signature.argumentNames)) {
      StringRef inC = names.consume_front();
      addType(type, std::nullopt, own.empty() ? inC : own);
    }
    for (auto [type, host, name] :
         zip(signature.results, signature.hosts, names))
      addType(type, host, name);

    bool isGpu = function.backend == Backend::Cuda;
    for (int64_t level : isGpu ? SmallVector<int64_t>{1} : to_vector(levels)) {
      std::string symbol = getCodeSymbol(function, level);
      codes.append({word(level), refer(symbol + ".prepare"),
                    refer(symbol + ".run"),
                    isGpu ? refer(symbol + ".image") : null});
    }
    return define({text(function.name), text(function.origin),
                   word(signature.arguments.size()),
                   word(signature.results.size()), define(types),
                   word(isGpu ? 1 : levels.size()), define(codes), null});
  }

  llvm::Function *startFunction(const Twine &name, FunctionType *type) {
    auto *function = llvm::Function::Create(type, GlobalValue::ExternalLinkage,
                                            name, module);
    function->setDoesNotThrow();
    builder.SetInsertPoint(
        BasicBlock::Create(module.getContext(), "", function));
    return function;
  }

  void forward(const Twine &name, StringRef target, FunctionType *type) {
    SmallVector<Value *> arguments(
        make_pointer_range(startFunction(name, type)->args()));
    Value *result =
        builder.CreateCall(module.getOrInsertFunction(target, type), arguments);
    builder.CreateRet(result->getType()->isVoidTy() ? nullptr : result);
  }

  void writeEntry(const ExportedFunction &function, Form form,
                  Constant *descriptor, bool ofShapes) {
    Type *status = builder.getInt32Ty(), *wide = builder.getInt64Ty();
    auto types = map_to_vector(listParameters(function, form, ofShapes),
                               [&](const Parameter &parameter) {
                                 if (parameter.kind == Parameter::Device)
                                   return status;
                                 return parameter.kind == Parameter::Size
                                            ? wide
                                            : pointer;
                               });
    llvm::Function *entry =
        startFunction(function.symbol + (ofShapes ? "_shapes" : ""),
                      FunctionType::get(status, types, false));
    Value *words = builder.CreateAlloca(ArrayType::get(wide, types.size()));
    for (Argument &argument : entry->args())
      builder.CreateStore(
          argument.getType() == status ? builder.CreateSExt(&argument, wide)
                                       : &argument,
          builder.CreateConstGEP1_64(wide, words, argument.getArgNo()));
    StringRef call =
        function.backend == Backend::Cpu ? "pwrt_call" : "pwrt_call_cuda";
    builder.CreateRet(builder.CreateCall(
        module.getOrInsertFunction(ofShapes ? "pwrt_shapes" : call, status,
                                   pointer, pointer),
        {descriptor, words}));
  }

  Module &module;
  IRBuilder<> builder;
  Type *pointer;
  Constant *null;
};

} // namespace

std::string getCodeSymbol(const ExportedFunction &function, int64_t level) {
  return formatv("pw.{0}.v{1}", function.symbol, level);
}

std::unique_ptr<Module> writeDescriptors(const Interface &interface,
                                         ArrayRef<int64_t> levels,
                                         const CpuTarget &target,
                                         LLVMContext &context) {
  auto module = std::make_unique<Module>("pw", context);
  module->setTargetTriple(target.getMachine().getTargetTriple());
  module->setDataLayout(target.getMachine().createDataLayout());
  DescriptorWriter(*module).write(interface, levels);
  return module;
}

} // namespace pw
