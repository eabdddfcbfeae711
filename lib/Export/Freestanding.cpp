// Joins the functions and as much of the runtime as they need in one object.

#include "lib/Export/Export.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Object/Archive.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using namespace llvm;

namespace pw {
namespace {

constexpr StringLiteral shrinkingPasses =
    "always-inline,function(instsimplify,simplifycfg),globaldce,constmerge";

Error linkBitcode(Module &whole, MemoryBufferRef bitcode) {
  auto part = parseBitcodeFile(bitcode, whole.getContext());
  if (!part)
    return part.takeError();
  (*part)->setTargetTriple(whole.getTargetTriple());
  (*part)->setDataLayout(whole.getDataLayout());
  if (Linker::linkModules(whole, std::move(*part)))
    return makeError("the parts of the object do not fit together");
  return Error::success();
}

Error linkRuntime(Module &whole, MemoryBufferRef shipped) {
  auto runtime = cantFail(object::Archive::create(shipped));
  Error error = Error::success(), linked = Error::success();
  for (const object::Archive::Child &child : runtime->children(error))
    linked =
        joinErrors(std::move(linked),
                   linkBitcode(whole, cantFail(child.getMemoryBufferRef())));
  return joinErrors(std::move(error), std::move(linked));
}

/// As a constant, it leaves one of the matrix products.
void defineLevel(Module &module, int64_t level) {
  Function *function = module.getFunction("pwrt_level");
  if (!function)
    return;
  function->addFnAttr(Attribute::AlwaysInline);
  IRBuilder<> builder(BasicBlock::Create(module.getContext(), "", function));
  builder.CreateRet(builder.getInt64(level));
}

} // namespace

Expected<std::string> writeFreestanding(const Interface &interface,
                                        const Platform &platform,
                                        bool fastMath) {
  const CpuTarget &target = platform.variants.front();
  LLVMContext context;
  std::unique_ptr<Module> whole =
      writeDescriptors(interface, target.getLevel(), target, context);
  StringSet<> exported;
  for (const ExportedFunction &function : interface.functions) {
    exported.insert_range(
        std::array{function.symbol, function.symbol + "_shapes"});
    Expected<std::string> code =
        Compilation(*function.program, target,
                    {.fastMath = fastMath, .isInterruptible = false}, {},
                    getCodeSymbol(function, target.getLevel()))
            .generate(Output::Bitcode);
    if (!code)
      return code.takeError();
    if (Error error = linkBitcode(*whole, {*code, function.name}))
      return error;
  }
  if (Error error = linkRuntime(*whole, platform.runtime))
    return error;
  defineLevel(*whole, target.getLevel());
  // Names would only take room. The two that the code generator calls need
  // theirs.
  std::array<GlobalValue *, 2> called{whole->getFunction("memcpy"),
                                      whole->getFunction("memset")};
  for (GlobalValue &value : whole->global_values())
    if (!value.isDeclaration() && !exported.contains(value.getName()))
      value.setLinkage(is_contained(called, &value)
                           ? GlobalValue::InternalLinkage
                           : GlobalValue::PrivateLinkage);
  if (NamedMDNode *compiler = whole->getNamedMetadata("llvm.ident"))
    whole->eraseNamedMetadata(compiler);
  for (GlobalObject &object : whole->global_objects())
    object.setComdat(nullptr);
  appendToCompilerUsed(*whole, called);
  runPasses(*whole, target.getMachine(), shrinkingPasses);
  return writeObject(*whole, target);
}

} // namespace pw
