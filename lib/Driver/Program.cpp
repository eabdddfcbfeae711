#include "lib/Driver/Program.h"

#include "dialects/pw/Ops.h"
#include "lib/Reference/Interpreter.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/Parser/Parser.h"
#include "passes/Autodiff/Passes.h"
#include "passes/Pipelines/Pipelines.h"

using namespace mlir;
using llvm::Error;
using llvm::Expected;
using llvm::MemoryBuffer;

namespace pw {

struct Program::Shared {
  MLIRContext context{MLIRContext::Threading::DISABLED};
  std::shared_ptr<llvm::SourceMgr> sources =
      std::make_shared<llvm::SourceMgr>();
};

namespace {

/// MLIR's parser recurses at each bracket, and would run out of stack.
Error checkNesting(StringRef text, StringRef name) {
  constexpr int maxNesting = 256;
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text.substr(at).starts_with("//"))
      at = std::min(text.find_first_of("\r\n", at), text.size());
    else if (text[at] == '"')
      for (++at; at < text.size() && text[at] != '"'; ++at)
        at += text[at] == '\\';
    else if (text.substr(at).starts_with("->"))
      ++at;
    else if (StringRef(")]}>").contains(text[at]))
      depth = std::max(depth - 1, 0);
    else if (StringRef("([{<").contains(text[at]) && ++depth > maxNesting)
      return makeError("{0}:{1}: error: brackets nest more than {2} deep", name,
                       text.take_front(at).count('\n') + 1, maxNesting);
  }
  return Error::success();
}

} // namespace

Expected<std::unique_ptr<MemoryBuffer>> readSource(StringRef path) {
  auto file = MemoryBuffer::getFileOrSTDIN(path);
  if (!file)
    return makeError("cannot read {0}: {1}", path, file.getError().message());
  return copySource((*file)->getBuffer(), (*file)->getBufferIdentifier());
}

Expected<std::unique_ptr<MemoryBuffer>> copySource(StringRef bytes,
                                                   StringRef name) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF"))
    return makeError("{0} is saved as UTF-16; save it as UTF-8", name);
  bytes.consume_front("\xEF\xBB\xBF");
  if (!isBytecode({bytes, name}))
    if (Error error = checkNesting(bytes, name))
      return error;
  return MemoryBuffer::getMemBufferCopy(bytes, name);
}

Expected<Program> Program::parseModule(std::unique_ptr<MemoryBuffer> source) {
  Program program(std::make_shared<Shared>());
  MLIRContext &context = program.shared->context;
  DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  context.loadDialect<PwDialect>();
  context.printOpOnDiagnostic(false);
  program.shared->sources->AddNewSourceBuffer(std::move(source), {});
  if (Error error = program.diagnose([&] {
        program.module =
            parseSourceFile<ModuleOp>(program.shared->sources, &context);
        return success(static_cast<bool>(program.module));
      }))
    return error;
  return program;
}

Expected<Program> Program::parse(std::unique_ptr<MemoryBuffer> source,
                                 StringRef entry) {
  Expected<Program> program = parseModule(std::move(source));
  if (program)
    if (Error error = program->selectEntry(entry))
      return error;
  return program;
}

Expected<Program> Program::select(StringRef entry) const {
  Program program = clone();
  if (Error error = program.selectEntry(entry))
    return error;
  return program;
}

std::vector<std::string> Program::getPublicNames() const {
  std::vector<std::string> names;
  for (auto function : module.get().getOps<func::FuncOp>())
    if (function.isPublic() && !function.isDeclaration())
      names.push_back(function.getName().str());
  return names;
}

Error Program::diagnose(function_ref<LogicalResult()> action) const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  SourceMgrDiagnosticHandler handler(*shared->sources, &shared->context,
                                     stream);
  if (succeeded(action()))
    return Error::success();
  return llvm::createStringError(StringRef(text).rtrim());
}

func::FuncOp Program::getEntry(ModuleOp module) {
  return *llvm::find_if(module.getOps<func::FuncOp>(),
                        [](func::FuncOp f) { return f.isPublic(); });
}

Error Program::selectEntry(StringRef name) {
  if (!module->lookupSymbol(name))
    name.consume_front("@");
  auto functions =
      llvm::filter_to_vector(module->getOps<func::FuncOp>(),
                             [](func::FuncOp f) { return !f.isDeclaration(); });
  auto exported = llvm::filter_to_vector(
      functions, [](func::FuncOp f) { return f.isPublic(); });
  auto entry = module->lookupSymbol<func::FuncOp>(name.empty() ? "main" : name);
  if (!entry && name.empty() && exported.size() == 1)
    entry = exported.front();
  if (!entry || entry.isDeclaration()) {
    StringRef file = shared->sources->getMemoryBuffer(1)->getBufferIdentifier();
    if (functions.empty())
      return makeError("{0} has no function to run", file);
    auto names =
        llvm::map_range(functions, [](func::FuncOp f) { return f.getName(); });
    return makeError("{0} has no function @{1}; choose one with --entry: {2}",
                     file, name.empty() ? "main" : name,
                     llvm::join(names, ", "));
  }
  for (func::FuncOp function : exported)
    function.setPrivate();
  entry.setPublic();
  return diagnose([&] { return readSignature(); });
}

/// The IR does not keep names, but an argument's location points at its own.
std::string Program::getName(BlockArgument argument) const {
  auto place = dyn_cast<FileLineColLoc>(argument.getLoc());
  const MemoryBuffer *source = shared->sources->getMemoryBuffer(1);
  if (!place || place.getFilename() != source->getBufferIdentifier())
    return {};
  const char *start =
      shared->sources
          ->FindLocForLineAndColumn(1, place.getLine(), place.getColumn())
          .getPointer();
  StringRef text =
      start ? StringRef(start, source->getBufferEnd() - start) : "";
  if (!text.consume_front("%"))
    return {};
  return text
      .take_while([](char c) {
        return llvm::isAlnum(c) || StringRef("$._-").contains(c);
      })
      .str();
}

LogicalResult Program::readSignature() {
  func::FuncOp entry = getEntry(*module);
  signature = {entry.getName().str(),
               {},
               {},
               std::vector<std::optional<size_t>>(entry.getNumResults()),
               {}};
  for (auto [types, list] :
       {std::pair(entry.getArgumentTypes(), &signature.arguments),
        std::pair(entry.getResultTypes(), &signature.results)}) {
    for (Type type : types) {
      std::optional<TensorType> tensor = reference::toTensorType(type);
      if (!tensor)
        return entry.emitError()
               << "@" << entry.getName() << " takes or returns " << type
               << ", but pw runs functions on tensors of f16, bf16, f32, f64, "
                  "i1, i32 or i64, "
                  "of rank 0 to "
               << maxRank;
      list->push_back(*tensor);
    }
  }
  for (unsigned argument = 0; argument < entry.getNumArguments(); ++argument) {
    signature.argumentNames.push_back(getName(entry.getArgument(argument)));
    if (auto result =
            entry.getArgAttrOfType<IntegerAttr>(argument, inPlaceAttrName))
      signature.hosts[result.getValue().getZExtValue()] = argument;
    // The code will assume these sizes, so the inputs must have them.
    if (auto assumed =
            entry.getArgAttrOfType<DenseI64ArrayAttr>(argument, sizesAttrName))
      for (auto [size, given] :
           llvm::zip(signature.arguments[argument].shape, assumed.asArrayRef()))
        size = size == TensorType::anySize ? std::max(given, size) : size;
  }
  return success();
}

Program Program::clone() const {
  Program copy(shared);
  copy.module = cloneModule();
  copy.signature = signature;
  return copy;
}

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
        PassManager manager(&shared->context);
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

Program Program::inDoublePrecision() const {
  Program copy = clone();
  Type f64 = Float64Type::get(&shared->context);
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

Expected<std::vector<Tensor>>
Program::interpret(ArrayRef<Tensor> inputs) const {
  if (Error error = signature.check(getViews(inputs)))
    return error;
  OwningOpRef<ModuleOp> copy = cloneModule();
  FailureOr<std::vector<Tensor>> results;
  if (Error error = diagnose([&]() -> LogicalResult {
        PassManager manager(&shared->context);
        manager.addPass(createAutodiffPass());
        if (failed(manager.run(*copy)))
          return failure();
        return results = reference::interpret(getEntry(*copy), inputs);
      }))
    return error;
  return std::move(*results);
}

} // namespace pw
