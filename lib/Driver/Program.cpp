#include "lib/Driver/Program.h"

#include "dialects/pw/Ops.h"
#include "lib/IO/Status.h"
#include "lib/Reference/Interpreter.h"
#include "lib/Runtime/Interrupt.h"
#include "mlir/Parser/Parser.h"
#include "passes/Autodiff/Passes.h"
#include "passes/Pipelines/Pipelines.h"
#include "passes/Transforms/Calls.h"
#include "passes/Upstream/FromUpstream.h"
#include "llvm/Support/Regex.h"

using namespace mlir;
using llvm::Error;
using llvm::Expected;
using llvm::MemoryBuffer;

namespace pw {

namespace {

/// On a result: what a C header calls it.
constexpr StringLiteral resultNameAttrName = "pw.name";

/// MLIR reads `1e-5` as an integer and a name, and complains of what follows.
void explainMissingDot(Diagnostic &error, llvm::SourceMgr &sources) {
  static const llvm::Regex number(
      "(^|[^[:alnum:]_.%@#!$])(-?[0-9]+)([eE][-+]?[0-9]+)");
  auto place = dyn_cast<FileLineColLoc>(error.getLocation());
  const char *start =
      place
          ? sources.FindLocForLineAndColumn(1, place.getLine(), 1).getPointer()
          : nullptr;
  SmallVector<StringRef> parts;
  if (start && number.match({start, std::strcspn(start, "\n")}, &parts) &&
      std::abs(parts[3].data() - start + 1 - place.getColumn()) <= 1)
    error.attachNote() << "a float needs a dot here: write " << parts[2].str()
                       << ".0" << parts[3].str();
}

} // namespace

struct Program::Shared {
  CompilerLock lock;
  MLIRContext context{MLIRContext::Threading::DISABLED};
  std::shared_ptr<llvm::SourceMgr> sources =
      std::make_shared<llvm::SourceMgr>();
};

const CompilerLock &Program::getLock() const { return shared->lock; }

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
        ScopedDiagnosticHandler hint(&context, [&](Diagnostic &error) {
          if (!program.module)
            explainMissingDot(error, *program.shared->sources);
          return failure();
        });
        program.module =
            parseSourceFile<ModuleOp>(program.shared->sources, &context);
        // Now, before a program past a limit is copied or printed.
        return program.module ? prepareCalls(*program.module) : failure();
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
  Status status = Status::Failed;
  ScopedDiagnosticHandler noteStatus(
      &shared->context, [&](Diagnostic &diagnostic) {
        for (const DiagnosticArgument &item : diagnostic.getMetadata())
          if (item.getKind() ==
              DiagnosticArgument::DiagnosticArgumentKind::Integer)
            status = static_cast<Status>(item.getAsInteger());
        return failure();
      });
  if (succeeded(action()))
    return Error::success();
  if (runtime::isInterrupted())
    return makeInterruptedError();
  return makeError(status, StringRef(text).rtrim().str());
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
  return diagnose([&] {
    return failed(importUpstream(*module, entry)) ? failure() : readSignature();
  });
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
               << ", but pw runs functions on tensors of " << elementList
               << ", of rank 0 to " << maxRank;
      list->push_back(*tensor);
    }
  }
  for (unsigned result = 0; result < entry.getNumResults(); ++result) {
    auto name =
        entry.getResultAttrOfType<StringAttr>(result, resultNameAttrName);
    signature.resultNames.push_back(name ? name.str() : "");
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
  module->walk([&](Operation *op) {
    signature.hasProducts |=
        isa<ContractOp, MmOp, BmmOp, AddmmOp, BaddbmmOp>(op);
  });
  return success();
}

Program Program::clone() const {
  Program copy(shared);
  copy.module = cloneModule();
  copy.signature = signature;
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
  for (auto [result, host] : llvm::zip(*results, signature.hosts))
    if (host && result.type != inputs[*host].type)
      return makeError("cannot store a result of {0} in an argument of {1}",
                       result.type.str(), inputs[*host].type.str());
  return std::move(*results);
}

} // namespace pw
