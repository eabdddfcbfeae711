// What a warp's accesses cost, and what they find.

#include "lib/Estimate/Warp.h"

using namespace llvm;
using pw::gpu::cacheLineBytes;
using pw::gpu::sectorBytes;

namespace pw::estimate {
namespace {

using Kind = Access::Kind;
using Space = Buffer::Space;

constexpr int64_t banks = 32, bankBytes = 4;

/// The passes over the banks of shared memory. `addresses` are in order.
double countPasses(const Access &access, ArrayRef<uint64_t> addresses) {
  std::array<int, banks> words{};
  uint64_t next = 0;
  for (uint64_t address : addresses) {
    uint64_t first = address / bankBytes,
             end = divideCeil(address + access.bytes, bankBytes);
    // Threads share a word that they load or store, but update it in turn.
    for (uint64_t word = access.kind == Kind::Atomic ? first
                                                     : std::max(first, next);
         word < end; ++word)
      ++words[word % banks];
    next = end;
  }
  double passes = *max_element(words);
  if (access.kind != Kind::Atomic)
    return passes;
  // An update of 64 bits is a loop around a load and a compare-and-swap.
  return passes * (access.bytes > bankBytes ? 4 : 2);
}

/// What an address or an index is if all that varies in it is 0.
int64_t findConstantPart(const Value *value) {
  if (const auto *constant = dyn_cast<ConstantInt>(value))
    return constant->getSExtValue();
  const auto *op = dyn_cast<Instruction>(value);
  if (!op || !isa<CastInst, GetElementPtrInst, BinaryOperator>(op))
    return 0;
  auto findPart = [&](unsigned number) {
    return findConstantPart(op->getOperand(number));
  };
  if (const auto *address = dyn_cast<GetElementPtrInst>(op))
    return findPart(0) +
           findPart(op->getNumOperands() - 1) *
               static_cast<int64_t>(op->getDataLayout().getTypeAllocSize(
                   address->getResultElementType()));
  if (op->isCast())
    return findPart(0);
  bool isSum =
      op->getOpcode() == Instruction::Add || op->getOpcode() == Instruction::Or;
  return isSum && isa<ConstantInt>(op->getOperand(1)) ? findPart(1) : 0;
}

} // namespace

void Traffic::add(const Traffic &other, double times) {
  for (double Traffic::*count :
       {&Traffic::readBytes, &Traffic::writtenBytes, &Traffic::asyncBytes,
        &Traffic::listBytes, &Traffic::partialSectors, &Traffic::atomicSectors,
        &Traffic::atomicSlots, &Traffic::atomicTurns, &Traffic::lateReads,
        &Traffic::lateBytes})
    this->*count += other.*count * times;
  addresses.include(other.addresses);
  updatedLines.insert_range(other.updatedLines);
}

int Warp::addBuffer(Space space, int64_t bytes) {
  // The program's own constants lie far from each other and from all buffers.
  int64_t address =
      space == Space::Global
          ? static_cast<int64_t>(buffers.size()) << 32
          : static_cast<int64_t>(alignTo(sharedBytes, cacheLineBytes));
  if (space != Space::Global)
    (space == Space::Shared ? sharedBytes : localBytes) += bytes;
  buffers.push_back({.space = space, .address = address, .bytes = bytes});
  return static_cast<int>(buffers.size()) - 1;
}

int Warp::getBuffer(const Step &step, const Access &access) {
  int buffer = getOperand(step, access.address).buffer;
  if (access.isShared && (buffer < 0 || buffers[buffer].space != Space::Shared))
    return unknownShared;
  return buffer < 0 ? unknownGlobal : buffer;
}

void Warp::load(const Step &step, const Access &access) {
  int number = getBuffer(step, access);
  const Buffer &buffer = buffers[number];
  bool isOwn = buffer.space != Space::Global && !buffer.stored.isEmpty();
  const Register &address = getOperand(step, access.address);
  Range range = isOwn ? buffer.stored : buffer.held;
  double listBytes = buffer.listBytes;
  if (auto next = buffer.lists.upper_bound(
          static_cast<int64_t>(address.lanes[countr_zero(active)]) -
          buffer.address);
      next != buffer.lists.begin() && !address.isData) {
    range = std::prev(next)->second;
    listBytes = (next == buffer.lists.end() ? buffer.bytes : next->first) -
                std::prev(next)->first;
  }
  bool isList = listBytes > 0 && !address.isData;
  auto runBytes = static_cast<uint64_t>(
      isList && buffer.keys ? std::max(listBytes / buffer.keys, 1.0) : 1);
  for (unsigned element = 0; element < step.result.count; ++element) {
    Register &result = registers[step.result.first + element];
    Type *type = getElementType(step.instruction->getType(), element);
    Lanes seeds = address.lanes;
    for (uint64_t &seed : seeds)
      seed = (seed + access.offset + element * getBits(type) / 8) / runBytes;
    makeUp(type, seeds, range, result);
    if (type->isFloatingPointTy())
      continue;
    result.list = isList ? number : -1;
    // One thread may hand a number to the rest of its block.
    result.isData =
        !isOwn || buffer.hasStoredData || buffer.stored.getLength() > 1;
    result.origin = isOwn ? buffer.storedOrigin : number;
  }
  // Lanes that hand integers to each other get the very ones that were stored.
  if (buffer.space != Space::Shared || access.kind != Kind::Load ||
      address.isData || step.result.count != 1)
    return;
  for (Mask rest = active; rest; rest &= rest - 1)
    if (auto found =
            handedOver.find(address.lanes[countr_zero(rest)] + access.offset);
        found != handedOver.end())
      registers[step.result.first].lanes[countr_zero(rest)] = found->second;
}

void Warp::remember(const Step &step, const Access &access) {
  Buffer &buffer = buffers[getBuffer(step, access)];
  const Instruction &op = *step.instruction;
  if (access.kind == Kind::Atomic && !op.use_empty()) {
    load(step, access);
    Register &result = registers[step.result.first];
    if (isa<AtomicCmpXchgInst>(op)) {
      result = getOperand(step, 1);
      registers[step.result.first + 1].lanes.fill(1);
    } else if (buffer.space == Space::Global && has_single_bit(active) &&
               isa<Constant>(op.getOperand(access.value.value_or(1)))) {
      result.lanes.fill(blockNumber);
      result.isData = false;
      result.origin = ticketOrigin;
      return;
    }
  }
  if (!access.value)
    return;
  Type *type = op.getOperand(*access.value)->getType();
  if (!type->isIntOrIntVectorTy())
    return;
  // A total may be many times any of its terms.
  const auto *update = dyn_cast<AtomicRMWInst>(&op);
  bool adds = update && update->getOperation() == AtomicRMWInst::Add;
  buffer.hasStoredData |= adds;
  Range range;
  for (unsigned element = 0; element < countElements(type); ++element) {
    const Register &value = getOperand(step, *access.value, element);
    for (Mask rest = active; rest; rest &= rest - 1) {
      int64_t number =
          SignExtend64(value.lanes[countr_zero(rest)], getBits(type));
      range.include({adds ? 0 : number, number});
      range.include({number, adds ? gpu::warpLanes : number});
    }
    buffer.hasStoredData |= value.isData;
    buffer.storedOrigin = value.origin;
  }
  buffer.stored.include(range);
  if (const Register &address = getOperand(step, access.address);
      buffer.space == Space::Shared && access.kind == Kind::Store &&
      type->isIntegerTy() && !address.isData)
    for (Mask rest = active; rest; rest &= rest - 1)
      handedOver[address.lanes[countr_zero(rest)] + access.offset] =
          getOperand(step, *access.value).lanes[countr_zero(rest)];
  if (access.kind != Kind::Store || !getOperand(step, access.address).isData)
    return;
  if (buffer.space == Space::Shared)
    buffer.lists[findConstantPart(op.getOperand(access.address))].include(
        range);
  else
    sample.traffic[getBuffer(step, access)].listBytes +=
        weight * popcount(active) * access.bytes;
}

Cycles Warp::access(const Step &step, const Access &access,
                    gpu::Instructions &instructions) {
  int number = getBuffer(step, access);
  Traffic &traffic = sample.traffic[number];
  constexpr Cycles hit{gpu::l1Cycles, gpu::l1Cycles};
  if (buffers[number].space == Space::Local) {
    // The stacks of a warp's threads are interleaved.
    double bytes = std::max(access.bytes, bankBytes) * gpu::warpLanes;
    instructions.access += bytes / cacheLineBytes;
    if (static_cast<double>(localBytes * gpu::warpLanes) <= l1Bytes)
      return hit;
    (access.kind == Kind::Load ? traffic.readBytes : traffic.writtenBytes) +=
        weight * bytes;
    return {gpu::l2Cycles, gpu::memoryCycles};
  }
  SmallVector<uint64_t, gpu::warpLanes> addresses;
  for (Mask rest = active & maskTrailingOnes<Mask>(access.lanes); rest;
       rest &= rest - 1)
    addresses.push_back(
        truncate(getOperand(step, access.address).lanes[countr_zero(rest)] +
                     access.offset,
                 60));
  if (addresses.empty())
    return hit;
  sort(addresses);
  if (buffers[number].space == Space::Global)
    return accessGlobal(access, addresses, traffic, instructions);
  instructions.access += countPasses(access, addresses);
  return hit;
}

Cycles Warp::accessGlobal(const Access &access, ArrayRef<uint64_t> addresses,
                          Traffic &traffic, gpu::Instructions &instructions) {
  traffic.addresses.include(
      {static_cast<int64_t>(addresses.front()),
       static_cast<int64_t>(addresses.back()) + access.bytes - 1});
  // The bytes of each sector that the warp touches.
  SmallVector<std::pair<uint64_t, int64_t>, gpu::warpLanes> touched;
  double lines = 0, repeats = 0;
  for (auto [number, address] : enumerate(addresses)) {
    if (number && address == addresses[number - 1]) {
      ++repeats;
      continue;
    }
    for (int64_t done = 0; done < access.bytes; done += sectorBytes) {
      uint64_t sector = (address + done) / sectorBytes,
               perLine = cacheLineBytes / sectorBytes;
      lines +=
          touched.empty() || touched.back().first / perLine != sector / perLine;
      if (touched.empty() || touched.back().first != sector)
        touched.emplace_back(sector, 0);
      touched.back().second += std::min(access.bytes - done, sectorBytes);
    }
  }
  // An asynchronous copy pays where it writes shared memory.
  if (access.kind != Kind::AsyncLoad)
    instructions.access += lines;

  if (access.kind == Kind::Atomic) {
    // Threads at one address take turns, but sectors do so side by side.
    auto count = static_cast<double>(touched.size());
    traffic.atomicSectors += weight * count;
    traffic.atomicSlots += weight * std::max(count, 2 * lines);
    traffic.atomicTurns += weight * (count + 0.3 * repeats);
    for (uint64_t address : addresses)
      traffic.updatedLines.insert(address / cacheLineBytes);
    return Cycles{gpu::l2Cycles, gpu::l2Cycles} * 1.5;
  }
  Cycles latency{gpu::l1Cycles, gpu::l1Cycles};
  for (auto [sector, bytes] : touched) {
    auto [last, isNew] = sectors.try_emplace(sector, movedBytes);
    double since = movedBytes - std::exchange(last->second, movedBytes);
    if (access.kind == Kind::Store) {
      traffic.writtenBytes += weight * sectorBytes;
      traffic.partialSectors += bytes < sectorBytes ? weight : 0;
    } else if (isNew || access.skipsL1 || since > l1Bytes) {
      traffic.readBytes += weight * sectorBytes;
      traffic.asyncBytes +=
          access.kind == Kind::AsyncLoad ? weight * sectorBytes : 0;
      traffic.lateReads += isNew ? 0 : weight;
      traffic.lateBytes += weight * since;
      latency.raiseTo({gpu::l2Cycles, access.skipsL1 && !isNew
                                          ? gpu::l2Cycles
                                          : gpu::memoryCycles});
    } else {
      continue;
    }
    movedBytes += isNew || since > l1Bytes ? sectorBytes : 0;
  }
  return latency;
}

} // namespace pw::estimate
