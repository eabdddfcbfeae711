#include "lib/Simulator/Memory.h"

#include "lib/Runtime/Memory.h"
#include "llvm/Support/FormatVariadic.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>

namespace pw::simulator {
namespace {

/// A history takes 20 times the memory, so larger buffers are not watched for
/// races.
constexpr size_t maxWatchedBytes = 256 << 10;

bool isRead(Use use) { return use == Use::Read || use == Use::ProxyRead; }

} // namespace

void Clock::startLaunch() {
  launchStart = now.time + 1;
  handover.released.clear();
}

void Clock::startBlock(size_t number) {
  passBarrier();
  blockStart = now.time;
  handover.fenced.clear();
  handover.observed.clear();
  handover.acquired = nullptr;
  handover.earlierBlocks = number;
}

void Clock::passDeviceFence() {
  handover.fenced[now.thread] = barrier;
  if (auto word = handover.observed.find(now.thread);
      word != handover.observed.end()) {
    handover.acquired = &handover.released[word->second];
    handover.acquirer = now;
  }
}

void Clock::passGlobalAtomic(int64_t address) {
  handover.observed[now.thread] = address;
  if (auto fence = handover.fenced.find(now.thread);
      fence != handover.fenced.end())
    handover.released[address].emplace_back(blockStart, fence->second);
}

static bool seesAcquired(const Clock &clock) {
  const Handover &handover = clock.handover;
  return handover.acquired && (clock.now.thread == handover.acquirer.thread ||
                               clock.barrier > handover.acquirer.time);
}

bool Clock::hasAcquired(uint32_t time) const {
  if (!seesAcquired(*this))
    return false;
  auto span = std::ranges::upper_bound(*handover.acquired, time, {},
                                       &Handover::Span::second);
  return span != handover.acquired->end() && span->first <= time;
}

bool Clock::hasAcquiredAll() const {
  return seesAcquired(*this) &&
         handover.acquired->size() > handover.earlierBlocks;
}

int64_t Memory::allocate(size_t bytes) {
  std::byte *data = runtime::allocate(bytes);
  if (!data)
    return 0;
  std::memset(data, 0xFF, bytes);
  auto address = std::bit_cast<int64_t>(data);
  regions[address] = {
      Region::Allocated, address, static_cast<int64_t>(bytes),
      std::vector<History>(bytes <= maxWatchedBytes ? bytes : 0)};
  return address;
}

bool Memory::release(int64_t address) {
  if (!regions.erase(address))
    return false;
  runtime::release(std::bit_cast<std::byte *>(address));
  return true;
}

void Memory::addGlobal(const Global &global) {
  auto address = std::bit_cast<int64_t>(global.data);
  regions[address] = {Region::Constant, address, global.bytes};
}

void Memory::removeGlobal(const Global &global) {
  regions.erase(std::bit_cast<int64_t>(global.data));
}

int64_t Memory::getWindow() const {
  return std::bit_cast<int64_t>(window.data());
}

void Memory::setSharedArrays(const Kernel &kernel, int64_t dynamicBytes) {
  regions.erase(regions.lower_bound(getWindow()),
                regions.lower_bound(getWindow() + windowBytes));
  for (const SharedArray &array : std::span(kernel.arrays, kernel.arrayCount)) {
    int64_t address = getWindow() + array.offset;
    regions[address] = {Region::Shared,
                        address,
                        std::min(array.isDynamic ? dynamicBytes : array.bytes,
                                 windowBytes - array.offset),
                        {},
                        array.isTemporary != 0};
  }
}

void Memory::clearSharedArrays() {
  for (auto &[address, array] :
       llvm::make_range(regions.lower_bound(getWindow()),
                        regions.lower_bound(getWindow() + windowBytes)))
    std::memset(std::bit_cast<void *>(address), 0xFF, array.bytes);
}

Memory::Region *Memory::find(int64_t address) {
  auto after = regions.upper_bound(address);
  if (after == regions.begin())
    return nullptr;
  Region &region = std::prev(after)->second;
  return address <= region.begin + region.bytes ? &region : nullptr;
}

bool Memory::contains(int64_t address, int64_t bytes) {
  Region *region = find(address);
  return region && address + bytes <= region->begin + region->bytes;
}

/// Only a barrier orders two threads, and only a new launch or a handover
/// orders two blocks.
const char *Memory::findRace(History &history, Use use, const Region &region,
                             const Clock &clock) {
  bool isShared = region.kind == Region::Shared, isAtomic = use == Use::Atomic;
  uint32_t oldest = isShared ? clock.blockStart : clock.launchStart;
  Visitor now = clock.now, writer = history.writer, reader = history.reader;
  uint32_t warpBarrier =
      std::max(clock.barrier, clock.warpBarriers[now.thread / warpSize]);
  auto isOtherBlock = [&](Visitor other) {
    return other.time >= oldest && other.time < clock.blockStart &&
           !clock.hasAcquired(other.time);
  };
  auto isOtherWarp = [&](Visitor other) {
    return other.time >= clock.barrier &&
           (other.thread / warpSize != now.thread / warpSize ||
            std::max(other.scope, now.scope) > Scope::Warp);
  };
  auto isOtherLane = [&](Visitor other) {
    return other.time >= warpBarrier &&
           (other.thread != now.thread ||
            std::max(other.scope, now.scope) > Scope::Thread);
  };
  bool isWritten = writer.time >= oldest;
  if (isWritten && history.isInFlight)
    return "that a cp.async writes, with no wait between";
  if ((isOtherBlock(writer) || isOtherWarp(writer) || isOtherLane(writer)) &&
      !(isAtomic && history.wasAtomic))
    return "that another thread wrote, with no barrier between";
  if (use == Use::ProxyRead && isWritten &&
      writer.time >= clock.publishedFences[writer.thread])
    return "whose writer passed no fence.proxy.async before its barrier";
  history.hasOtherBlock = (history.hasOtherBlock && reader.time >= oldest &&
                           !clock.hasAcquiredAll()) ||
                          isOtherBlock(reader);
  history.hasOtherWarp =
      (history.hasOtherWarp && reader.time >= clock.barrier) ||
      isOtherWarp(reader);
  history.hasOtherLane = (history.hasOtherLane && reader.time >= warpBarrier) ||
                         isOtherLane(reader);
  if (isRead(use)) {
    history.reader = now;
    return isShared && !region.isTemporary && !isWritten
               ? "that no thread of the block wrote"
               : nullptr;
  }
  if (history.hasOtherLane || history.hasOtherWarp || history.hasOtherBlock)
    return "that another thread read, with no barrier between";
  history.writer = now;
  history.wasAtomic = isAtomic;
  history.isInFlight = use == Use::Copy;
  return nullptr;
}

void Memory::finishCopy(int64_t address, int64_t bytes, const Clock &clock) {
  for (History &history :
       std::span(windowHistory).subspan(address - getWindow(), bytes)) {
    history.writer = clock.now;
    history.isInFlight = false;
  }
}

std::string Memory::check(const Access &access, const Clock &clock) {
  const char *verb = isRead(access.use) ? "reads" : "writes";
  Region *region = find(access.base);
  if (!region)
    return llvm::formatv("{0} memory that is not the device's", verb);
  bool isShared = region->kind == Region::Shared;
  int64_t offset = access.address - region->begin;
  auto describe = [&](const llvm::Twine &fault) -> std::string {
    return llvm::formatv("{0} {1} bytes at offset {2} of {3} of {4} bytes {5}",
                         verb, access.bytes, offset,
                         isShared ? "a shared array" : "a buffer",
                         region->bytes, fault.str());
  };
  if (offset < 0 || offset + access.bytes > region->bytes)
    return describe("out of bounds");
  if (access.address & (access.alignment - 1))
    return describe("at an address that is not aligned to " +
                    llvm::Twine(access.alignment));
  if (!isRead(access.use) && region->kind == Region::Constant)
    return describe("that is constant");
  if (!isShared && region->history.empty())
    return {};
  for (History &history :
       std::span(isShared ? &windowHistory[access.address - getWindow()]
                          : &region->history[offset],
                 access.bytes))
    if (const char *race = findRace(history, access.use, *region, clock))
      return describe(race);
  return {};
}

} // namespace pw::simulator
