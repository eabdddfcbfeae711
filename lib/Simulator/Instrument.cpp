// Rewrites the IR that would become PTX. Every access is checked first, special
// registers are asked for, and what only a GPU can do is handed to the
// interpreter of statements. A kernel becomes a coroutine that suspends at each
// statement that several threads run together.

#include "lib/Simulator/Image.h"
#include "lib/Simulator/Simulator.h"
#include "lib/Simulator/Spelling.h"
#include "lib/Simulator/Statement.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/ReplaceConstant.h"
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
  static constexpr std::array intrinsics{Intrinsic::nvvm_read_ptx_sreg_tid_x,
                                         Intrinsic::nvvm_read_ptx_sreg_tid_y,
                                         Intrinsic::nvvm_read_ptx_sreg_ctaid_x,
                                         Intrinsic::nvvm_read_ptx_sreg_ntid_x,
                                         Intrinsic::nvvm_read_ptx_sreg_ntid_y,
                                         Intrinsic::nvvm_read_ptx_sreg_nctaid_x,
                                         Intrinsic::nvvm_read_ptx_sreg_laneid};
  const auto *found = find(intrinsics, intrinsic);
  if (found == intrinsics.end())
    return std::nullopt;
  return static_cast<Register>(found - intrinsics.begin());
}

bool isSharedPointer(const Value *value) {
  return value->getType()->isPointerTy() &&
         value->getType()->getPointerAddressSpace() ==
             NVPTXAS::ADDRESS_SPACE_SHARED;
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
    SmallVector<Constant *> shared;
    for (GlobalVariable &global : module.globals()) {
      if (isSharedPointer(&global)) {
        shared.push_back(&global);
        continue;
      }
      global.setUnnamedAddr(GlobalValue::UnnamedAddr::None);
      globals.push_back(ConstantStruct::getAnon(
          {ConstantExpr::getPointerCast(&global, pointer),
           builder.getInt64(getBytes(global.getValueType()))}));
    }
    convertUsersOfConstantsToInstructions(shared);
    for (Function *function : to_vector(make_pointer_range(module))) {
      if (function->getCallingConv() != CallingConv::PTX_Kernel) {
        if (Error error = convertSlowPath(*function))
          return error;
        continue;
      }
      Expected<Constant *> kernel = convert(*function);
      if (!kernel)
        return kernel.takeError();
      kernels.push_back(*kernel);
    }
    for (Constant *array : shared) {
      array->removeDeadConstantUsers();
      cast<GlobalVariable>(array)->eraseFromParent();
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
  GlobalVariable *defineText(StringRef text) {
    return define(ConstantDataArray::getString(module.getContext(), text));
  }
  GlobalVariable *defineList(ArrayRef<Constant *> items) {
    return define(ConstantStruct::getAnon(module.getContext(), items));
  }

  Value *toWord(Value *value) {
    if (value->getType()->isPointerTy())
      return builder.CreatePtrToInt(value, word);
    return builder.CreateZExt(
        builder.CreateBitCast(value, getBitsType(value->getType())), word);
  }
  Value *fromWord(Value *value, Type *type) {
    return builder.CreateBitCast(builder.CreateTrunc(value, getBitsType(type)),
                                 type);
  }
  Type *getBitsType(Type *type) {
    return builder.getIntNTy(type->getPrimitiveSizeInBits());
  }
  Value *toSharedOffset(Value *address) {
    return builder.CreateSub(toWord(address), window);
  }
  Value *fromSharedOffset(Value *offset) {
    return builder.CreateIntToPtr(
        builder.CreateAdd(window, toWord(offset)),
        builder.getPtrTy(NVPTXAS::ADDRESS_SPACE_SHARED));
  }

  /// Hooks take and return words.
  Value *callHook(StringRef name, ArrayRef<Value *> arguments) {
    auto words =
        map_to_vector(arguments, [&](Value *value) { return toWord(value); });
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

  /// What a kernel calls only computes, in one thread.
  Error convertSlowPath(Function &function) {
    if (function.isDeclaration())
      return Error::success();
    builder.SetInsertPointPastAllocas(&function);
    registers = builder.CreateAlloca(word);
    for (Instruction &instruction :
         make_early_inc_range(instructions(function)))
      if (std::optional<Spelling> spelling = spell(instruction))
        if (Error error = interpret(instruction, *spelling))
          return error;
    return Error::success();
  }

  /// Replaces the kernel, and returns its simulator::Kernel.
  Expected<Constant *> convert(Function &kernel) {
    Function *resume = createFunction(builder.getVoidTy());
    builder.CreateIntrinsic(Intrinsic::coro_resume, {resume->getArg(0)});
    builder.CreateRetVoid();

    auto body = to_vector(make_pointer_range(instructions(kernel)));
    Function *start = createCoroutine(kernel);
    builder.SetInsertPoint(start->getEntryBlock().getTerminator());
    window = callHook("window", {});
    registers = builder.CreateAlloca(word);
    uint64_t sharedBytes = 0;
    SmallVector<Constant *> arrays = placeSharedArrays(body, sharedBytes);
    for (Instruction *instruction : body)
      if (Error error = rewrite(*instruction))
        return error;

    Constant *description = ConstantStruct::getAnon(
        {defineText(kernel.getName()), start, resume,
         builder.getInt64(getMaxThreads(kernel)), builder.getInt64(sharedBytes),
         builder.getInt64(kernel.arg_size()), builder.getInt64(arrays.size()),
         defineList(arrays)});
    kernel.eraseFromParent();
    return description;
  }

  /// Gives each array that the body uses a place in the window, and returns
  /// their simulator::SharedArray. Each is aligned as it asks and no better,
  /// and has a gap before it.
  SmallVector<Constant *> placeSharedArrays(ArrayRef<Instruction *> body,
                                            uint64_t &staticBytes) {
    MapVector<GlobalVariable *, SmallVector<llvm::Use *>> uses;
    GlobalVariable *dynamic = nullptr;
    for (Instruction *instruction : body)
      for (llvm::Use &use : instruction->operands())
        if (auto *array = dyn_cast<GlobalVariable>(use);
            array && isSharedPointer(array)) {
          // All the external arrays are one.
          if (array->isDeclaration())
            array = dynamic = dynamic ? dynamic : array;
          uses[array].push_back(&use);
        }
    auto arrays = uses.takeVector();
    stable_sort(arrays, [&](const auto &left, const auto &right) {
      return left.first != dynamic && right.first == dynamic;
    });
    uint64_t end = 0;
    return map_to_vector(arrays, [&](const auto &entry) {
      GlobalVariable *array = entry.first;
      uint64_t alignment = module.getDataLayout()
                               .getValueOrABITypeAlignment(
                                   array->getAlign(), array->getValueType())
                               .value();
      uint64_t offset = alignTo(end + 1, 2 * alignment, alignment),
               bytes = array == dynamic ? 0 : getBytes(array->getValueType());
      end = offset + bytes;
      staticBytes += bytes;
      Value *address = fromSharedOffset(builder.getInt64(offset));
      for (llvm::Use *use : entry.second)
        use->set(address);
      return ConstantStruct::getAnon({builder.getInt64(offset),
                                      builder.getInt64(bytes),
                                      builder.getInt64(array == dynamic),
                                      builder.getInt64(isTemporary(*array))});
    });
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
    SmallVector<const Value *> origins;
    getUnderlyingObjects(base, origins, nullptr, 0);
    if (all_of(origins, IsaPred<AllocaInst>))
      return;
    Value *checked =
        callHook("access", {base, address, builder.getInt64(getBytes(type)),
                            builder.getInt64(access.getAlign().value()),
                            builder.getInt64(static_cast<uint64_t>(use))});
    access.setOperand(Access::getPointerOperandIndex(),
                      builder.CreateIntToPtr(checked, pointer));
  }

  static Error replace(Instruction &instruction, Value *result) {
    if (result)
      instruction.replaceAllUsesWith(result);
    instruction.eraseFromParent();
    return Error::success();
  }

  /// The operands go through `registers`, where the interpreter finds them.
  Error interpret(Instruction &instruction, const Spelling &spelling) {
    Expected<Statement> statement = Statement::parse(spelling.text);
    if (!statement)
      return statement.takeError();
    builder.SetInsertPoint(&instruction);
    Type *type = instruction.getType();
    uint64_t count =
        std::max<uint64_t>(statement->registerCount, spelling.inputs.size());
    if (count * sizeof(uint64_t) > getBytes(registers->getAllocatedType()))
      registers->setAllocatedType(ArrayType::get(word, count));
    auto getSlot = [&](uint64_t number) {
      return builder.CreateConstGEP1_64(word, registers, number);
    };
    SmallVector<Value *> bases;
    for (auto [number, input] : enumerate(spelling.inputs)) {
      if (!input) {
        // wgmma reads its results too, which are then NaN.
        if (statement->scope == Scope::Warpgroup)
          builder.CreateStore(builder.getInt64(UINT32_MAX), getSlot(number));
        continue;
      }
      builder.CreateStore(isSharedPointer(input) ? toSharedOffset(input)
                                                 : toWord(input),
                          getSlot(number));
      if (input->getType()->isPointerTy() && !isSharedPointer(input))
        bases.push_back(getUnderlyingObject(input, 0));
    }
    GlobalVariable *site = defineList(
        {defineText(spelling.text), Constant::getNullValue(pointer)});
    site->setConstant(false);
    callHook("statement",
             {site, registers,
              bases.size() == 1 ? bases.front() : builder.getInt64(0)});
    if (statement->scope != Scope::Thread)
      suspendBefore(instruction);

    auto getResult = [&](uint64_t number, Type *part) {
      return fromWord(builder.CreateLoad(word, getSlot(number)), part);
    };
    if (!type->isStructTy())
      return replace(instruction,
                     type->isVoidTy() ? nullptr : getResult(0, type));
    // Without optimisation, an aggregate is slow to compile.
    auto parts = map_to_vector(seq(type->getStructNumElements()), [&](auto i) {
      return getResult(i, type->getStructElementType(i));
    });
    for (User *user : instruction.users())
      if (auto *part = dyn_cast<ExtractValueInst>(user))
        part->replaceAllUsesWith(parts[part->getIndices().front()]);
    Value *whole = PoisonValue::get(type);
    if (!all_of(instruction.users(), IsaPred<ExtractValueInst>))
      for (auto [number, part] : enumerate(parts))
        whole = builder.CreateInsertValue(whole, part, number);
    return replace(instruction, whole);
  }

  Error rewrite(Instruction &instruction) {
    builder.SetInsertPoint(&instruction);
    if (auto *load = dyn_cast<LoadInst>(&instruction))
      checkAccess(*load, load->getType(),
                  load->isAtomic() ? Use::Atomic : Use::Read);
    if (auto *store = dyn_cast<StoreInst>(&instruction))
      checkAccess(*store, store->getAccessType(), Use::Write);
    if (auto *atomic = dyn_cast<AtomicRMWInst>(&instruction))
      checkAccess(*atomic, atomic->getType(), Use::Atomic);
    if (auto *swap = dyn_cast<AtomicCmpXchgInst>(&instruction))
      checkAccess(*swap, swap->getNewValOperand()->getType(), Use::Atomic);
    if (isa<ReturnInst, UnreachableInst>(instruction)) {
      builder.CreateBr(exit);
      return replace(instruction, nullptr);
    }
    if (isa<PtrToIntInst, PtrToAddrInst>(instruction) &&
        isSharedPointer(instruction.getOperand(0)))
      return replace(instruction,
                     fromWord(toSharedOffset(instruction.getOperand(0)),
                              instruction.getType()));
    if (isa<IntToPtrInst>(instruction) && isSharedPointer(&instruction))
      return replace(instruction, fromSharedOffset(instruction.getOperand(0)));
    if (std::optional<Spelling> spelling = spell(instruction))
      return interpret(instruction, *spelling);

    auto *call = dyn_cast<IntrinsicInst>(&instruction);
    if (!call || !(isa<MemIntrinsic>(call) ||
                   call->getCalledFunction()->isTargetIntrinsic()))
      return Error::success();
    std::optional<Register> which = getRegister(call->getIntrinsicID());
    if (!which)
      return createStringError("the simulator does not know " +
                               call->getCalledFunction()->getName());
    Value *value =
        callHook("register", builder.getInt64(static_cast<uint64_t>(*which)));
    return replace(instruction, fromWord(value, call->getType()));
  }

  Module &module;
  IRBuilder<> builder;
  PointerType *pointer;
  IntegerType *word;
  BasicBlock *exit = nullptr;
  Value *window = nullptr;
  AllocaInst *registers = nullptr;
};

} // namespace

Error instrument(Module &module, TargetMachine &host, StringRef image) {
  module.setTargetTriple(host.getTargetTriple());
  module.setDataLayout(host.createDataLayout());
  return Instrumenter(module).run(image);
}

} // namespace pw::simulator
