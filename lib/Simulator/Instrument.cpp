// Rewrites the IR that would become PTX. Every access is checked first, special
// registers are asked for, and a kernel becomes a coroutine that suspends at
// each barrier and shuffle.

#include "lib/Simulator/Image.h"
#include "lib/Simulator/Simulator.h"

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/Support/NVPTXAddrSpace.h"

using namespace llvm;

namespace pw::simulator {
namespace {

/// What the launch bounds of a kernel allow, such as "32,8,1".
int64_t getMaxThreads(const Function &kernel) {
  int64_t threads = 1, factor = 0;
  for (StringRef size :
       split(kernel.getFnAttribute("nvvm.maxntid").getValueAsString(), ','))
    threads *= to_integer(size, factor) ? factor : INT32_MAX;
  return threads;
}

std::optional<Register> getRegister(Intrinsic::ID intrinsic) {
  static constexpr std::array intrinsics{
      Intrinsic::nvvm_read_ptx_sreg_tid_x,
      Intrinsic::nvvm_read_ptx_sreg_tid_y,
      Intrinsic::nvvm_read_ptx_sreg_ctaid_x,
      Intrinsic::nvvm_read_ptx_sreg_ntid_x,
      Intrinsic::nvvm_read_ptx_sreg_ntid_y,
      Intrinsic::nvvm_read_ptx_sreg_nctaid_x};
  const auto *found = find(intrinsics, intrinsic);
  if (found == intrinsics.end())
    return std::nullopt;
  return static_cast<Register>(found - intrinsics.begin());
}

bool isBfloatRounding(const Instruction &instruction) {
  const auto *call = dyn_cast<CallInst>(&instruction);
  const auto *text =
      call ? dyn_cast<InlineAsm>(call->getCalledOperand()) : nullptr;
  return text && text->getAsmString().starts_with("cvt.rn.bf16.f32 ");
}

/// Of the shared arrays, only a loop's temporaries are aligned for vectors.
bool isTemporary(const GlobalVariable &array) {
  return array.getAlign().valueOrOne() >= 16;
}

class Instrumenter {
public:
  explicit Instrumenter(Module &module)
      : module(module), builder(module.getContext()),
        pointer(builder.getPtrTy()), word(builder.getInt64Ty()) {}

  Error run(StringRef imageName) {
    SmallVector<Constant *> globals, kernels;
    for (GlobalVariable &global : module.globals()) {
      bool isShared = global.getAddressSpace() == NVPTXAS::ADDRESS_SPACE_SHARED;
      if (isShared)
        global.setInitializer(Constant::getNullValue(global.getValueType()));
      global.setUnnamedAddr(GlobalValue::UnnamedAddr::None);
      globals.push_back(ConstantStruct::getAnon(
          {ConstantExpr::getPointerCast(&global, pointer),
           builder.getInt64(getBytes(global.getValueType())),
           builder.getInt64(isShared),
           builder.getInt64(isShared && isTemporary(global))}));
    }
    for (Function *function : to_vector(make_pointer_range(module))) {
      if (function->getCallingConv() != CallingConv::PTX_Kernel)
        continue;
      Expected<Constant *> kernel = convert(*function);
      if (!kernel)
        return kernel.takeError();
      kernels.push_back(*kernel);
    }
    GlobalVariable *image = define(ConstantStruct::getAnon(
        {builder.getInt64(kernels.size()), defineList(kernels),
         builder.getInt64(globals.size()), defineList(globals)}));
    image->setName(imageName);
    image->setLinkage(GlobalValue::ExternalLinkage);
    return Error::success();
  }

private:
  uint64_t getBytes(Type *type) const {
    return module.getDataLayout().getTypeStoreSize(type);
  }

  GlobalVariable *define(Constant *value) {
    return new GlobalVariable(module, value->getType(), true,
                              GlobalValue::PrivateLinkage, value);
  }
  GlobalVariable *defineList(ArrayRef<Constant *> items) {
    return define(ConstantStruct::getAnon(module.getContext(), items));
  }

  /// Hooks take and return words.
  Value *callHook(StringRef name, ArrayRef<Value *> arguments) {
    auto words = map_to_vector(arguments, [&](Value *value) {
      if (value->getType()->isPointerTy())
        return builder.CreatePtrToInt(value, word);
      return builder.CreateZExt(
          builder.CreateBitCast(
              value,
              builder.getIntNTy(value->getType()->getScalarSizeInBits())),
          word);
    });
    return builder.CreateCall(
        module.getOrInsertFunction(
            ("pwsim_" + name).str(),
            FunctionType::get(word, SmallVector<Type *>(words.size(), word),
                              false)),
        words);
  }

  Function *createFunction(Type *result) {
    Function *function =
        Function::Create(FunctionType::get(result, pointer, false),
                         GlobalValue::InternalLinkage, "pw.kernel", module);
    builder.SetInsertPoint(
        BasicBlock::Create(module.getContext(), "", function));
    return function;
  }

  /// Replaces the kernel, and returns its simulator::Kernel.
  Expected<Constant *> convert(Function &kernel) {
    Function *resume = createFunction(builder.getVoidTy());
    builder.CreateIntrinsic(Intrinsic::coro_resume, {resume->getArg(0)});
    builder.CreateRetVoid();

    auto body = to_vector(make_pointer_range(instructions(kernel)));
    Function *start = createCoroutine(kernel);
    shared.clear();
    for (Instruction *instruction : body)
      if (Error error = rewrite(*instruction))
        return error;

    uint64_t sharedBytes = 0;
    for (GlobalVariable *array : shared)
      sharedBytes += getBytes(array->getValueType());
    Constant *description = ConstantStruct::getAnon(
        {define(ConstantDataArray::getString(module.getContext(),
                                             kernel.getName())),
         start, resume, builder.getInt64(getMaxThreads(kernel)),
         builder.getInt64(sharedBytes), builder.getInt64(kernel.arg_size())});
    kernel.eraseFromParent();
    return description;
  }

  /// Moves the kernel's blocks into a coroutine that reads its parameters.
  Function *createCoroutine(Function &kernel) {
    Function *start = createFunction(pointer);
    start->setPresplitCoroutine();
    Value *null = Constant::getNullValue(pointer);
    Value *id = builder.CreateIntrinsic(
        Intrinsic::coro_id, {builder.getInt32(0), null, null, null});
    Value *frame = callHook(
        "frame", builder.CreateIntrinsic(Intrinsic::coro_size, {word}, {}));
    Value *handle = builder.CreateIntrinsic(
        Intrinsic::coro_begin, {id, builder.CreateIntToPtr(frame, pointer)});
    for (Argument &parameter : kernel.args()) {
      Value *slot = builder.CreateConstGEP1_64(pointer, start->getArg(0),
                                               parameter.getArgNo());
      parameter.replaceAllUsesWith(builder.CreateLoad(
          parameter.getType(), builder.CreateLoad(pointer, slot)));
    }
    builder.CreateBr(&kernel.getEntryBlock());
    start->splice(start->end(), &kernel);

    exit = BasicBlock::Create(module.getContext(), "", start);
    builder.SetInsertPoint(exit);
    builder.CreateIntrinsic(Intrinsic::coro_end,
                            {handle, builder.getFalse(),
                             ConstantTokenNone::get(module.getContext())});
    builder.CreateRet(handle);
    return start;
  }

  void suspendBefore(Instruction &instruction) {
    BasicBlock *before = instruction.getParent(),
               *after = before->splitBasicBlock(&instruction);
    before->getTerminator()->eraseFromParent();
    builder.SetInsertPoint(before);
    Value *reason = builder.CreateIntrinsic(
        Intrinsic::coro_suspend,
        {ConstantTokenNone::get(module.getContext()), builder.getFalse()});
    builder.CreateSwitch(reason, exit)->addCase(builder.getInt8(0), after);
    builder.SetInsertPoint(&instruction);
  }

  template <typename Access>
  void checkAccess(Access &access, Type *type, Use use) {
    Value *address = access.getPointerOperand(),
          *base = getUnderlyingObject(address, 0);
    if (isa<AllocaInst>(base))
      return;
    if (auto *global = dyn_cast<GlobalVariable>(base);
        global && global->getAddressSpace() == NVPTXAS::ADDRESS_SPACE_SHARED)
      shared.insert(global);
    Value *checked =
        callHook("access", {base, address, builder.getInt64(getBytes(type)),
                            builder.getInt64(access.getAlign().value()),
                            builder.getInt64(static_cast<uint64_t>(use))});
    access.setOperand(Access::getPointerOperandIndex(),
                      builder.CreateIntToPtr(checked, pointer));
  }

  Value *narrow(Value *value, Type *type) {
    return builder.CreateBitCast(
        builder.CreateTrunc(value,
                            builder.getIntNTy(type->getScalarSizeInBits())),
        type);
  }

  Error rewrite(Instruction &instruction) {
    builder.SetInsertPoint(&instruction);
    if (auto *load = dyn_cast<LoadInst>(&instruction))
      checkAccess(*load, load->getType(), Use::Read);
    if (auto *store = dyn_cast<StoreInst>(&instruction))
      checkAccess(*store, store->getAccessType(), Use::Write);
    if (auto *atomic = dyn_cast<AtomicRMWInst>(&instruction))
      checkAccess(*atomic, atomic->getType(), Use::Atomic);
    if (isa<ReturnInst, UnreachableInst>(instruction)) {
      builder.CreateBr(exit);
      instruction.eraseFromParent();
      return Error::success();
    }
    if (isBfloatRounding(instruction)) {
      instruction.replaceAllUsesWith(
          narrow(callHook("bfloat", instruction.getOperand(0)),
                 instruction.getType()));
      instruction.eraseFromParent();
      return Error::success();
    }
    auto *call = dyn_cast<IntrinsicInst>(&instruction);
    if (!call || !(isa<MemIntrinsic>(call) ||
                   call->getIntrinsicID() == Intrinsic::trap ||
                   call->getCalledFunction()->isTargetIntrinsic()))
      return Error::success();

    Intrinsic::ID id = call->getIntrinsicID();
    Value *result = nullptr;
    if (std::optional<Register> which = getRegister(id)) {
      result =
          callHook("register", builder.getInt64(static_cast<uint64_t>(*which)));
    } else if (id == Intrinsic::nvvm_barrier_cta_sync_aligned_all) {
      callHook("arrive", builder.getInt64(++sites));
      suspendBefore(instruction);
    } else if (id == Intrinsic::trap) {
      callHook("trap", {});
    } else if (isWholeWarpShuffle(*call)) {
      callHook("offer", {builder.getInt64(++sites), call->getArgOperand(1),
                         call->getArgOperand(2)});
      suspendBefore(instruction);
      result = callHook("receive", {});
    } else {
      return createStringError("the simulator does not know " +
                               call->getCalledFunction()->getName());
    }
    if (result)
      call->replaceAllUsesWith(narrow(result, call->getType()));
    call->eraseFromParent();
    return Error::success();
  }

  bool isWholeWarpShuffle(const IntrinsicInst &call) {
    return is_contained({Intrinsic::nvvm_shfl_sync_bfly_i32,
                         Intrinsic::nvvm_shfl_sync_bfly_f32},
                        call.getIntrinsicID()) &&
           call.getArgOperand(0) == builder.getInt32(UINT32_MAX) &&
           call.getArgOperand(3) == builder.getInt32(31);
  }

  Module &module;
  IRBuilder<> builder;
  PointerType *pointer;
  IntegerType *word;
  BasicBlock *exit = nullptr;
  SmallPtrSet<GlobalVariable *, 4> shared;
  uint64_t sites = 0;
};

} // namespace

Error instrument(Module &module, TargetMachine &host, StringRef image) {
  module.setTargetTriple(host.getTargetTriple());
  module.setDataLayout(host.createDataLayout());
  return Instrumenter(module).run(image);
}

} // namespace pw::simulator
