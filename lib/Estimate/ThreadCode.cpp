#include "lib/Estimate/ThreadCode.h"

#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/ReplaceConstant.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

namespace pw::estimate {
namespace {

constexpr StringLiteral preparingPasses =
    "always-inline,function(infer-address-spaces,"
    "separate-const-offset-from-gep,slsr,early-cse,nary-reassociate,early-cse,"
    "load-store-vectorizer,dce)";

void collectComparisons(const Value *condition, LoopCode &code) {
  if (const auto *comparison = dyn_cast<ICmpInst>(condition))
    return code.comparisons.push_back(comparison);
  if (isa<BinaryOperator, SelectInst, FreezeInst>(condition))
    for (const Value *operand : cast<User>(condition)->operands())
      collectComparisons(operand, code);
}

} // namespace

Expected<std::unique_ptr<Module>> parseKernels(StringRef text,
                                               LLVMContext &context) {
  SMDiagnostic diagnostic;
  if (std::unique_ptr<Module> module =
          parseAssemblyString(text, diagnostic, context))
    return module;
  return createStringError("the kernels are not LLVM IR: " +
                           diagnostic.getMessage());
}

Error prepareKernels(Module &module) {
  std::string error;
  const Target *target =
      TargetRegistry::lookupTarget(module.getTargetTriple(), error);
  if (!target)
    return createStringError(error);
  std::unique_ptr<TargetMachine> machine(target->createTargetMachine(
      module.getTargetTriple(), "sm_80", "", {}, std::nullopt));
  for (Function &function : module) {
    if (function.isDeclaration() || !function.hasLocalLinkage())
      continue;
    function.removeFnAttr(Attribute::NoInline);
    function.addFnAttr(Attribute::AlwaysInline);
  }
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager calls;
  ModuleAnalysisManager modules;
  PassBuilder builder(machine.get());
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(calls);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, calls, modules);
  ModulePassManager passes;
  cantFail(builder.parsePassPipeline(passes, preparingPasses));
  passes.run(module, modules);
  SmallVector<Constant *> globals(make_pointer_range(module.globals()));
  convertUsersOfConstantsToInstructions(globals);
  return Error::success();
}

unsigned countElements(Type *type) {
  if (auto *vector = dyn_cast<FixedVectorType>(type))
    return vector->getNumElements();
  if (type->isArrayTy())
    return type->getArrayNumElements() *
           countElements(type->getArrayElementType());
  if (!type->isStructTy())
    return 1;
  unsigned count = 0;
  for (Type *member : type->subtypes())
    count += countElements(member);
  return count;
}

ThreadCode::ThreadCode(Function &kernel)
    : kernel(kernel), loopInfo(DominatorTree(kernel)) {
  pressure = findPressure(kernel, loopInfo);
  for (const Argument &argument : kernel.args())
    assign(&argument);
  ReversePostOrderTraversal<const Function *> order(&kernel);
  DenseMap<const BasicBlock *, unsigned> numbers;
  for (const BasicBlock *block : order)
    numbers.try_emplace(block, numbers.size());
  for (const BasicBlock *source : order) {
    const Loop *loop = loopInfo.getLoopFor(source);
    Block block{loop, loopInfo.isLoopHeader(source), {}, {}};
    loops[loop].blocks.push_back(blocks.size());
    if (block.isHeader)
      loops[loop->getParentLoop()].blocks.push_back(blocks.size());
    for (const Instruction &op :
         make_range(source->getFirstNonPHIIt(), source->end())) {
      Step step{&op, assign(&op), {}, getPrice(op)};
      const auto *call = dyn_cast<CallInst>(&op);
      for (const Use &operand : call ? call->args() : op.operands())
        if (!isa<BasicBlock>(operand))
          step.operands.push_back(assign(operand));
      hasBarriers |= step.price.isBarrier;
      block.steps.push_back(std::move(step));
    }
    for (const BasicBlock *next : successors(source)) {
      Block::Edge edge{numbers.at(next), {}};
      for (const PHINode &phi : next->phis())
        edge.moves.emplace_back(assign(&phi),
                                assign(phi.getIncomingValueForBlock(source)));
      block.edges.push_back(std::move(edge));
    }
    blocks.push_back(std::move(block));
  }
  for (const Loop *loop : loopInfo.getLoopsInPreorder())
    describe(*loop);
}

Slots ThreadCode::assign(const Value *value) {
  auto [place, isNew] = slots.try_emplace(
      value, Slots{slotCount, countElements(value->getType())});
  if (isNew) {
    slotCount += place->second.count;
    if (const auto *constant = dyn_cast<Constant>(value))
      constants.push_back(constant);
  }
  return place->second;
}

void ThreadCode::describe(const Loop &loop) {
  LoopCode &code = loops[&loop];
  for (const PHINode &phi : loop.getHeader()->phis())
    if (phi.getType()->isIntOrPtrTy())
      code.counters.emplace_back(getSlots(&phi).first, phi.getType());
  SmallVector<Loop::Edge> exits;
  loop.getExitEdges(exits);
  for (auto [from, to] : exits) {
    const auto *branch = dyn_cast<BranchInst>(from->getTerminator());
    if (!branch || isa<UnreachableInst>(to->getTerminator()))
      continue;
    code.conditions.push_back(getSlots(branch->getCondition()).first);
    collectComparisons(branch->getCondition(), code);
  }
}

} // namespace pw::estimate
