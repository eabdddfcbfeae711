// What each instruction gives in each lane.

#include "lib/Estimate/Warp.h"

#include "llvm/IR/GetElementPtrTypeIterator.h"
#include "llvm/IR/Operator.h"
#include "llvm/Support/NVPTXAddrSpace.h"

using namespace llvm;

namespace pw::estimate {
namespace {

uint64_t scramble(uint64_t seed) {
  seed = (seed ^ seed >> 30) * 0xbf58476d1ce4e5b9;
  seed = (seed ^ seed >> 27) * 0x94d049bb133111eb;
  return seed ^ seed >> 31;
}

/// Floats have the order of these integers.
int64_t getRank(uint64_t value, unsigned bits) {
  auto magnitude = static_cast<int64_t>(truncate(value, bits - 1));
  return value >> (bits - 1) ? -magnitude : magnitude;
}

void computeIntegers(unsigned opcode, unsigned bits, const Lanes &a,
                     const Lanes &b, Lanes &result) {
  auto set = [&](auto compute) {
    forLanes(result, [&](unsigned lane) {
      return truncate(compute(a[lane], b[lane]), bits);
    });
  };
  auto divideSigned = [&](auto divide) {
    set([&](uint64_t x, uint64_t y) -> uint64_t {
      __int128 divisor = SignExtend64(y, bits);
      return divisor ? divide(__int128{SignExtend64(x, bits)}, divisor) : 0;
    });
  };
  switch (opcode) {
  case Instruction::Add:
    return set(std::plus());
  case Instruction::Sub:
    return set(std::minus());
  case Instruction::Mul:
    return set(std::multiplies());
  case Instruction::And:
    return set(std::bit_and());
  case Instruction::Or:
    return set(std::bit_or());
  case Instruction::Xor:
    return set(std::bit_xor());
  case Instruction::Shl:
    return set([](uint64_t x, uint64_t y) { return y < 64 ? x << y : 0; });
  case Instruction::LShr:
    return set([](uint64_t x, uint64_t y) { return y < 64 ? x >> y : 0; });
  case Instruction::AShr:
    return set([&](uint64_t x, uint64_t y) {
      return SignExtend64(x, bits) >> std::min<uint64_t>(y, 63);
    });
  case Instruction::UDiv:
    return set([](uint64_t x, uint64_t y) { return y ? x / y : 0; });
  case Instruction::URem:
    return set([](uint64_t x, uint64_t y) { return y ? x % y : 0; });
  case Instruction::SDiv:
    return divideSigned(std::divides());
  default:
    return divideSigned(std::modulus());
  }
}

/// The first slot of the member that the indices choose.
unsigned findMember(Type *type, ArrayRef<unsigned> indices) {
  unsigned slot = 0;
  for (unsigned index : indices) {
    for (unsigned before = 0; before < index; ++before)
      slot += countElements(GetElementPtrInst::getTypeAtIndex(type, before));
    type = GetElementPtrInst::getTypeAtIndex(type, index);
  }
  return slot;
}

} // namespace

uint64_t truncate(uint64_t value, unsigned bits) {
  return value & maskTrailingOnes<uint64_t>(bits);
}

unsigned getBits(Type *type) {
  unsigned bits = type->getScalarSizeInBits();
  return bits && bits < 64 ? bits : 64;
}

Type *getElementType(Type *type, unsigned element) {
  if (type->isArrayTy())
    return getElementType(type->getArrayElementType(),
                          element % countElements(type->getArrayElementType()));
  if (type->isStructTy()) {
    for (Type *member : type->subtypes()) {
      if (element < countElements(member))
        return getElementType(member, element);
      element -= countElements(member);
    }
  }
  return type->getScalarType();
}

void Warp::setConstant(const Constant *constant, unsigned slot) {
  Type *type = constant->getType();
  if (type->isVectorTy() || type->isAggregateType()) {
    for (unsigned i = 0; Constant *member = constant->getAggregateElement(i);
         ++i) {
      setConstant(member, slot);
      slot += countElements(member->getType());
    }
    return;
  }
  Register &value = registers[slot];
  if (const auto *integer = dyn_cast<ConstantInt>(constant))
    value.lanes.fill(integer->getValue().zextOrTrunc(64).getZExtValue());
  if (const auto *number = dyn_cast<ConstantFP>(constant))
    value.lanes.fill(number->getValue().bitcastToAPInt().getZExtValue());
  if (const auto *global = dyn_cast<GlobalVariable>(constant)) {
    value.buffer =
        addBuffer(global->getAddressSpace() == NVPTXAS::ADDRESS_SPACE_SHARED
                      ? Buffer::Space::Shared
                      : Buffer::Space::Global,
                  static_cast<int64_t>(global->getDataLayout().getTypeAllocSize(
                      global->getValueType())));
    value.lanes.fill(buffers[value.buffer].address);
  }
}

void Warp::makeUp(Type *type, const Lanes &seeds, Range range,
                  Register &result) const {
  result.isData = true;
  result.buffer = result.origin = result.list = -1;
  unsigned bits = getBits(type);
  uint64_t first = range.low, count = range.high - first + 1;
  // From 0.5 up to 2. An integer of which nothing is known may be a float's
  // bits.
  if (type->isFloatingPointTy() || range.isEmpty()) {
    unsigned fraction = type->isHalfTy() ? 10
                        : bits == 64     ? 52
                        : bits >= 16     ? bits - 9
                                         : 0;
    first = fraction ? (maskTrailingOnes<uint64_t>(bits - fraction - 2) - 1)
                           << fraction
                     : 0;
    count = uint64_t{2} << fraction;
  }
  forLanes(result.lanes, [&](unsigned lane) {
    return truncate(
        first + (static_cast<__uint128_t>(scramble(seeds[lane])) * count >> 64),
        bits);
  });
}

void Warp::makeUpFrom(const Step &step, Type *type, Register &result) {
  Lanes seeds;
  seeds.fill(&result - registers.data());
  for (Slots operand : ArrayRef(step.operands).take_front(3))
    forLanes(seeds, [&](unsigned lane) {
      return seeds[lane] * 31 + registers[operand.first].lanes[lane];
    });
  makeUp(type, seeds, {}, result);
}

/// Code compares an index with the size of its table, or clamps it to that.
void Warp::learnBound(const Register &data, int64_t size) {
  if (!data.isData || data.origin < 0 || size < 2)
    return;
  Range &held = buffers[data.origin].held;
  if (!held.isEmpty() && size > held.high)
    return;
  held = {held.low < size ? std::max<int64_t>(held.low, 0) : 0, size - 1};
  hasLearnt = true;
}

/// Code compares the neighbours of a sorted list, or takes a digit of each.
void Warp::learnKeys(int list, double count) {
  if (buffers[list].keys || count < 1)
    return;
  buffers[list].keys = count;
  hasLearnt = true;
}

/// The number that all lanes have, unless it is data; or else 0.
int64_t Warp::getBound(const Register &value, unsigned bits) {
  return value.isData || !all_equal(value.lanes)
             ? 0
             : SignExtend64(value.lanes[0], bits);
}

void Warp::compare(const ICmpInst &comparison, Register &first,
                   Register &second, Register &result) {
  unsigned bits = getBits(comparison.getOperand(0)->getType());
  bool swaps =
      second.origin == ticketOrigin || (second.isData && !first.isData);
  CmpInst::Predicate predicate =
      swaps ? comparison.getSwappedPredicate() : comparison.getPredicate();
  Register &varied = swaps ? second : first;
  const Register &right = swaps ? first : second;
  // The least number that is on the upper side of the comparison.
  auto limit = static_cast<int64_t>(
      static_cast<uint64_t>(getBound(right, bits)) +
      (ICmpInst::isGT(predicate) || ICmpInst::isLE(predicate)));
  if (comparison.isRelational())
    learnBound(varied, limit);
  else if (first.list >= 0 && first.list == second.list)
    learnKeys(first.list, buffers[first.list].held.getLength());
  // Real indices pass their checks, even where it is not known which buffer
  // they came from. No float that code looks for has such small bits.
  if (comparison.isUnsigned() && bits >= 32 && varied.isData && !right.isData &&
      varied.origin < 0 && limit > 0 && limit < int64_t{1} << (bits * 2 / 3) &&
      *min_element(varied.lanes) >> (bits - 4))
    for (uint64_t &lane : varied.lanes)
      lane = scramble(lane) % limit;
  Register left = varied;
  if (left.origin == ticketOrigin && !right.isData) {
    tickets = limit + 1;
    left.lanes.fill(truncate(isLast ? limit : limit - 1, bits));
  }
  // With the sign flipped, signed numbers have the order of unsigned ones.
  uint64_t flip = CmpInst::isSigned(predicate) ? uint64_t{1} << (bits - 1) : 0;
  auto holds = [&](unsigned x, unsigned y) {
    return ICmpInst::compare(APInt(2, x), APInt(2, y), predicate);
  };
  bool ifLess = holds(0, 1), ifEqual = holds(0, 0), ifGreater = holds(1, 0);
  forLanes(result.lanes, [&](unsigned lane) {
    uint64_t x = left.lanes[lane] ^ flip, y = right.lanes[lane] ^ flip;
    return x < y ? ifLess : x == y ? ifEqual : ifGreater;
  });
  result.origin = result.buffer = result.list = -1;
}

void Warp::computeAddress(const Step &step) {
  Register &result = registers[step.result.first] = getOperand(step, 0);
  const DataLayout &layout = step.instruction->getDataLayout();
  unsigned number = 1;
  for (auto type = gep_type_begin(step.instruction),
            end = gep_type_end(step.instruction);
       type != end; ++type, ++number) {
    const Register &index = getOperand(step, number);
    unsigned bits = getBits(type.getOperand()->getType());
    uint64_t stride =
                 type.isStruct() ? 0 : type.getSequentialElementStride(layout),
             offset = type.isStruct()
                          ? layout.getStructLayout(type.getStructType())
                                ->getElementOffset(index.lanes[0])
                                .getFixedValue()
                          : 0;
    forLanes(result.lanes, [&](unsigned lane) {
      return result.lanes[lane] + offset +
             stride * SignExtend64(index.lanes[lane], bits);
    });
    result.isData |= index.isData;
  }
}

void Warp::reinterpret(const Step &step) {
  Type *from = step.instruction->getOperand(0)->getType(),
       *to = step.instruction->getType()->getScalarType();
  unsigned fromBits = getBits(from), toBits = getBits(to);
  for (unsigned element = 0; element < step.result.count; ++element) {
    Register &result = registers[step.result.first + element];
    unsigned first = element * toBits / fromBits;
    if (first >= step.operands[0].count)
      continue;
    result = getOperand(step, 0, first);
    // Made-up integers would be floats of any size.
    if (to->isFloatingPointTy() && !from->isFPOrFPVectorTy() && result.isData) {
      makeUp(to, Lanes(result.lanes), {}, result);
      continue;
    }
    forLanes(result.lanes, [&](unsigned lane) {
      uint64_t value = result.lanes[lane] >> element * toBits % fromBits;
      for (unsigned more = 1; more * fromBits < toBits; ++more)
        value |= getOperand(step, 0, first + more).lanes[lane]
                 << more * fromBits;
      return truncate(value, toBits);
    });
  }
}

void Warp::evaluate(const Step &step) {
  const Instruction &op = *step.instruction;
  auto copy = [&](unsigned to, unsigned from, unsigned count) {
    std::copy_n(&registers[from], count, &registers[step.result.first + to]);
  };
  auto getIndex = [&](unsigned number) {
    return static_cast<unsigned>(
        getOperand(step, number).lanes[countr_zero(active)] %
        step.operands[0].count);
  };
  for (const Access &each : step.price.accesses)
    if (each.kind != Access::Kind::AsyncLoad)
      each.kind == Access::Kind::Load ? load(step, each) : remember(step, each);
  if (!step.price.accesses.empty() || op.getType()->isVoidTy())
    return;
  switch (op.getOpcode()) {
  case Instruction::GetElementPtr:
    return computeAddress(step);
  case Instruction::BitCast:
    return reinterpret(step);
  case Instruction::Alloca:
    registers[step.result.first].buffer = arrays.at(&op);
    return;
  case Instruction::ExtractElement:
    return copy(0, step.operands[0].first + getIndex(1), 1);
  case Instruction::InsertElement:
    copy(0, step.operands[0].first, step.result.count);
    return copy(getIndex(2), step.operands[1].first, 1);
  case Instruction::ShuffleVector:
    for (auto [to, from] :
         enumerate(cast<ShuffleVectorInst>(op).getShuffleMask())) {
      unsigned chosen = std::max(from, 0), count = step.operands[0].count;
      copy(to, step.operands[chosen / count].first + chosen % count, 1);
    }
    return;
  case Instruction::ExtractValue:
    return copy(0,
                step.operands[0].first +
                    findMember(op.getOperand(0)->getType(),
                               cast<ExtractValueInst>(op).getIndices()),
                step.result.count);
  case Instruction::InsertValue:
    copy(0, step.operands[0].first, step.result.count);
    return copy(
        findMember(op.getType(), cast<InsertValueInst>(op).getIndices()),
        step.operands[1].first, step.operands[1].count);
  default:
    for (unsigned element = 0; element < step.result.count; ++element)
      evaluateElement(step, element);
  }
}

void Warp::evaluateElement(const Step &step, unsigned element) {
  const Instruction &op = *step.instruction;
  Register &result = registers[step.result.first + element];
  result.isData = false;
  result.buffer = result.origin = result.list = -1;
  for (unsigned number = 0; number < std::min<size_t>(step.operands.size(), 4);
       ++number) {
    const Register &operand =
        getOperand(step, number, element % step.operands[number].count);
    result.isData |= operand.isData;
    result.list = std::max(result.list, operand.list);
    if (result.buffer == -1)
      result.buffer = operand.buffer;
    if (result.origin == -1)
      result.origin = operand.origin;
  }
  if (isa<CallInst>(op))
    return evaluateCall(step, element);
  Type *type = getElementType(op.getType(), element);
  Register &a = getOperand(step, 0, element);
  unsigned bits = getBits(type),
           fromBits = getBits(op.getOperand(0)->getType());
  if (const auto *comparison = dyn_cast<ICmpInst>(&op))
    return compare(*comparison, a, getOperand(step, 1, element), result);
  if (const auto *comparison = dyn_cast<FCmpInst>(&op)) {
    const Register &b = getOperand(step, 1, element);
    // The predicate has a bit each for equal, greater and less.
    return forLanes(result.lanes, [&](unsigned lane) {
      int64_t x = getRank(a.lanes[lane], fromBits),
              y = getRank(b.lanes[lane], fromBits);
      return comparison->getPredicate() >> (x == y ? 0 : x > y ? 1 : 2) & 1;
    });
  }
  if (isa<SelectInst>(op)) {
    const Register &b = getOperand(step, 1, element),
                   &c = getOperand(step, 2, element);
    result.buffer = (a.lanes[countr_zero(active)] ? b : c).buffer;
    return forLanes(result.lanes, [&](unsigned lane) {
      return a.lanes[lane] ? b.lanes[lane] : c.lanes[lane];
    });
  }
  if (isa<FPToSIInst, FPToUIInst>(op)) {
    makeUp(type, a.lanes, buffers[computedIntegers].held, result);
    result.origin = computedIntegers;
    return;
  }
  if (type->isFloatingPointTy() && !isa<FreezeInst>(op))
    return makeUpFrom(step, type, result);
  if (!op.isBinaryOp())
    return forLanes(result.lanes, [&](unsigned lane) {
      return truncate(isa<SExtInst>(op) ? SignExtend64(a.lanes[lane], fromBits)
                                        : a.lanes[lane],
                      bits);
    });
  if (int64_t mask = getBound(getOperand(step, 1, element), bits);
      op.getOpcode() == Instruction::And && a.list >= 0 &&
      buffers[a.list].space == Buffer::Space::Shared && isMask_64(mask))
    learnKeys(a.list, static_cast<double>(mask) + 1);
  // A bound on anything but a sum says little about the index that went in.
  if (op.getOpcode() != Instruction::Add && result.origin != ticketOrigin)
    result.origin = -1;
  computeIntegers(op.getOpcode(), bits, a.lanes,
                  getOperand(step, 1, element).lanes, result.lanes);
}

} // namespace pw::estimate
