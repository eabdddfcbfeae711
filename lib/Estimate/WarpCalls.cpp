// What each intrinsic gives in each lane.

#include "lib/Estimate/Warp.h"

#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace pw::estimate {

bool Warp::readSpecialRegister(StringRef name, Register &result) const {
  if (!name.consume_front("read.ptx.sreg."))
    return false;
  auto [kind, rest] = name.split('.');
  size_t axis = rest == "y" ? 1 : rest == "z" ? 2 : 0;
  auto pick = [&](int64_t number, const std::array<int64_t, 3> &sizes) {
    for (size_t before = 0; before < axis; ++before)
      number /= sizes[before];
    return number % sizes[axis];
  };
  forLanes(result.lanes, [&, kind = kind, rest = rest](int64_t lane) {
    if (kind == "tid")
      return pick(warpNumber * laneCount + lane, launch.block);
    if (kind == "ctaid")
      return pick(blockNumber, launch.grid);
    if (kind == "lanemask")
      return (int64_t{rest == "le" ? 2 : 1} << lane) - 1;
    return kind == "ntid"     ? launch.block[axis]
           : kind == "nctaid" ? launch.grid[axis]
           : kind == "laneid" ? lane
                              : laneCount;
  });
  return true;
}

bool Warp::exchange(const Step &step, StringRef name, Register &result) {
  if (name.consume_front("shfl.sync.")) {
    const Lanes &from = getOperand(step, 1).lanes,
                &amount = getOperand(step, 2).lanes;
    uint64_t segment = getOperand(step, 3).lanes[0] >> 8;
    forLanes(result.lanes, [&](unsigned lane) {
      uint64_t other =
          name.starts_with("bfly") ? lane ^ amount[lane]
          : name.starts_with("up") ? lane - amount[lane]
          : name.starts_with("down")
              ? lane + amount[lane]
              : (lane & segment) | (amount[lane] & ~segment) % laneCount;
      return from[other < laneCount ? other : lane];
    });
    return true;
  }
  bool isMatch = name.starts_with("match.any");
  if (!isMatch && !name.starts_with("vote.") && !name.contains(".red."))
    return false;
  const Lanes &values = getOperand(step, step.operands.size() - 1).lanes;
  auto findEqual = [&](uint64_t wanted) {
    Mask found = 0;
    for (auto [lane, value] : enumerate(values))
      found |= Mask{value == wanted} << lane;
    return found & active;
  };
  Mask ballot = findEqual(1);
  forLanes(result.lanes, [&](unsigned lane) -> uint64_t {
    if (isMatch)
      return findEqual(values[lane]);
    if (name.contains(".any") || name.contains(".or"))
      return ballot != 0;
    if (name.contains("vote.all") || name.contains(".and"))
      return ballot == active;
    return name.contains("popc") ? popcount(ballot) : ballot;
  });
  result.origin = -1;
  return true;
}

void Warp::evaluateCall(const Step &step, unsigned element) {
  const auto &call = cast<CallInst>(*step.instruction);
  Register &result = registers[step.result.first + element];
  Type *type = getElementType(call.getType(), element);
  if (type->isFloatingPointTy() || call.isInlineAsm())
    return makeUpFrom(step, type, result);
  if (StringRef name = call.getCalledOperand()->getName();
      name.consume_front("llvm.nvvm.")) {
    if (!readSpecialRegister(name, result) &&
        (element || !exchange(step, name, result)))
      makeUpFrom(step, type, result);
    return;
  }
  unsigned bits = getBits(type);
  auto set = [&](auto compute) {
    const Lanes &a = getOperand(step, 0, element).lanes,
                &b = getOperand(step, step.operands.size() > 1, element).lanes;
    forLanes(result.lanes, [&](unsigned lane) {
      return APInt(compute(APInt(bits, a[lane], false, true),
                           APInt(bits, b[lane], false, true)))
          .getZExtValue();
    });
  };
  if (const auto *extreme = dyn_cast<MinMaxIntrinsic>(&call)) {
    if (extreme->isMin())
      for (unsigned number : {0, 1})
        learnBound(getOperand(step, number, element),
                   getBound(getOperand(step, 1 - number, element), bits));
    return set([&](const APInt &a, const APInt &b) {
      return ICmpInst::compare(a, b, extreme->getPredicate()) ? a : b;
    });
  }
  switch (call.getIntrinsicID()) {
  case Intrinsic::expect:
    result = getOperand(step, getOperand(step, 0).isData);
    return;
  case Intrinsic::abs:
    return set([](const APInt &a, const APInt &) { return a.abs(); });
  case Intrinsic::usub_sat:
    return set([](const APInt &a, const APInt &b) { return a.usub_sat(b); });
  case Intrinsic::ctpop:
    return set(
        [&](const APInt &a, auto &&) { return APInt(bits, a.popcount()); });
  case Intrinsic::ctlz:
    return set(
        [&](const APInt &a, auto &&) { return APInt(bits, a.countl_zero()); });
  case Intrinsic::cttz:
    return set(
        [&](const APInt &a, auto &&) { return APInt(bits, a.countr_zero()); });
  case Intrinsic::is_fpclass:
    return result.lanes.fill((getOperand(step, 1).lanes[0] & fcPosNormal) != 0);
  case Intrinsic::fptosi_sat:
  case Intrinsic::fptoui_sat:
    makeUp(type, getOperand(step, 0, element).lanes,
           buffers[computedIntegers].held, result);
    result.origin = computedIntegers;
    return;
  default:
    return makeUpFrom(step, type, result);
  }
}

} // namespace pw::estimate
