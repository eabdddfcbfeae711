#include "lib/Driver/Ptx.h"

#include "passes/GPU/SharedMemory.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/ReplaceConstant.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/NVPTXAddrSpace.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/TargetSelect.h"

#include <mutex>

using namespace llvm;

namespace pw {
namespace {

/// The text of inline assembly, or the name of an intrinsic.
StringRef getSpelling(const Instruction &instruction) {
  const auto *call = dyn_cast<CallInst>(&instruction);
  if (!call)
    return {};
  if (const auto *assembly = dyn_cast<InlineAsm>(call->getCalledOperand()))
    return assembly->getAsmString();
  return call->getIntrinsicID() ? call->getCalledFunction()->getName() : "";
}

/// Before sm_90, LLVM writes these as multiply-adds.
bool isBfloatArithmetic(const Instruction &instruction) {
  return isa<BinaryOperator>(instruction) &&
         instruction.getType()->getScalarType()->isBFloatTy();
}

void packSharedArrays(Function &kernel, GlobalVariable &memory,
                      ArrayRef<GlobalVariable *> declared) {
  auto isOwn = [&](const User *user) {
    const auto *instruction = dyn_cast<Instruction>(user);
    return instruction && instruction->getFunction() == &kernel;
  };
  auto arrays = filter_to_vector(declared, [&](GlobalVariable *array) {
    return any_of(array->users(), isOwn);
  });
  auto getAlignment = [](GlobalVariable *array) {
    return static_cast<int64_t>(array->getAlign().valueOrOne().value());
  };
  std::ranges::stable_sort(arrays, std::greater(), getAlignment);
  IRBuilder<> builder(kernel.getContext());
  int64_t offset = 0;
  for (GlobalVariable *array : arrays) {
    array->replaceUsesWithIf(
        builder.CreateConstGEP1_64(builder.getInt8Ty(), &memory, offset),
        [&](Use &use) { return isOwn(use.getUser()); });
    offset += gpu::padSharedArray(
        static_cast<int64_t>(
            kernel.getDataLayout().getTypeAllocSize(array->getValueType())),
        getAlignment(array));
  }
}

} // namespace

std::unique_ptr<TargetMachine> createDeviceMachine(StringRef architecture) {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
  Triple triple("nvptx64-nvidia-cuda");
  TargetOptions options;
  // Each operation then names its rounding, which stops ptxas from fusing too.
  options.AllowFPOpFusion = FPOpFusion::Strict;
  std::string error;
  return std::unique_ptr<TargetMachine>(
      TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(triple, architecture, "+ptx80", options,
                                std::nullopt));
}

void markPureAssembly(Module &kernels) {
  for (Function &function : kernels)
    for (Instruction &instruction : instructions(function)) {
      auto *call = dyn_cast<CallInst>(&instruction);
      if (!call || !call->isInlineAsm())
        continue;
      const auto *assembly = cast<InlineAsm>(call->getCalledOperand());
      StringRef text = assembly->getAsmString();
      // All threads of a warp must stay at the same copy of such a statement.
      if (text.contains(".sync"))
        call->setConvergent();
      if (assembly->hasSideEffects() || text.contains('[') ||
          call->isConvergent() ||
          assembly->getConstraintString().contains("memory"))
        continue;
      call->setDoesNotAccessMemory();
      call->setDoesNotThrow();
      call->addFnAttr(Attribute::WillReturn);
    }
}

StringRef chooseArchitecture(const Module &kernels, int64_t capability) {
  static const Regex fromHopper(
      R"((add|sub|mul)(\.rn)?\.bf16|approx(\.ftz)?\.bf16|stmatrix|)"
      R"(cp\.async\.bulk|fence\.proxy\.async)");
  StringRef architecture = leastArchitecture;
  for (const Function &function : kernels) {
    for (const Instruction &instruction : instructions(function)) {
      StringRef spelling = getSpelling(instruction);
      if (spelling.contains("wgmma"))
        return "sm_90a";
      if ((!spelling.empty() && fromHopper.match(spelling)) ||
          (capability >= 90 && isBfloatArithmetic(instruction)))
        architecture = "sm_90";
    }
  }
  return architecture;
}

void packSharedArrays(Module &kernels) {
  auto marked = filter_to_vector(make_pointer_range(kernels), [](Function *f) {
    return f->hasFnAttribute(gpu::dynamicSharedAttrName);
  });
  if (marked.empty())
    return;
  auto arrays = filter_to_vector(
      make_pointer_range(kernels.globals()), [](GlobalVariable *global) {
        return global->getAddressSpace() == NVPTXAS::ADDRESS_SPACE_SHARED;
      });
  auto *memory = new GlobalVariable(
      kernels, ArrayType::get(Type::getInt8Ty(kernels.getContext()), 0), false,
      GlobalValue::ExternalLinkage, nullptr, "dynamic_shared", nullptr,
      GlobalValue::NotThreadLocal, NVPTXAS::ADDRESS_SPACE_SHARED);
  memory->setAlignment(Align(gpu::maxSharedAlignment));
  SmallVector<Constant *> constants(arrays.begin(), arrays.end());
  for (Function *kernel : marked) {
    convertUsersOfConstantsToInstructions(constants, kernel);
    packSharedArrays(*kernel, *memory, arrays);
  }
  for (GlobalVariable *array : arrays) {
    array->removeDeadConstantUsers();
    if (array->use_empty())
      array->eraseFromParent();
  }
}

} // namespace pw
