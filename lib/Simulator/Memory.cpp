#include "lib/Simulator/Memory.h"

#include "lib/Runtime/Memory.h"
#include "llvm/Support/FormatVariadic.h"

#include <bit>
#include <cstring>

namespace pw::simulator {
namespace {

/// A history takes 20 times the memory, so larger buffers are not watched for
/// races.
constexpr size_t maxWatchedBytes = 256 << 10;

} // namespace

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
  regions[address] = {global.isShared ? Region::Shared : Region::Constant,
                      address, global.bytes,
                      std::vector<History>(global.isShared ? global.bytes : 0),
                      global.isTemporary != 0};
}

void Memory::removeGlobal(const Global &global) {
  regions.erase(std::bit_cast<int64_t>(global.data));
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

/// Only a barrier orders two threads, and only a new launch orders two blocks.
const char *Memory::findRace(History &history, Use use, const Region &region,
                             const Clock &clock) {
  bool isShared = region.kind == Region::Shared;
  bool isWrite = use != Use::Read, isAtomic = use == Use::Atomic;
  uint32_t oldest = isShared ? clock.blockStart : clock.launchStart;
  auto isOtherBlock = [&](Visitor other) {
    return other.phase >= oldest && other.phase < clock.blockStart;
  };
  auto isUnordered = [&](Visitor other) {
    return isOtherBlock(other) ||
           (other.phase == clock.now.phase && other.thread != clock.now.thread);
  };
  if (isUnordered(history.writer) && !(isAtomic && history.wasAtomic))
    return "that another thread wrote, with no barrier between";
  history.hasOtherBlock &= history.reader.phase >= oldest;
  history.hasOtherReader &= history.reader.phase == clock.now.phase;
  history.hasOtherBlock |= isOtherBlock(history.reader);
  history.hasOtherReader |= isUnordered(history.reader);
  if (isWrite && (history.hasOtherReader || history.hasOtherBlock))
    return "that another thread read, with no barrier between";
  if (!isWrite && isShared && !region.isTemporary &&
      history.writer.phase < oldest)
    return "that no thread of the block wrote";
  if (isWrite)
    history.wasAtomic = isAtomic;
  (isWrite ? history.writer : history.reader) = clock.now;
  return nullptr;
}

std::string Memory::check(const Access &access, const Clock &clock) {
  const char *verb = access.use == Use::Read ? "reads" : "writes";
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
  if (access.use != Use::Read && region->kind == Region::Constant)
    return describe("that is constant");
  if (region->history.empty())
    return {};
  // As in global memory, what the block has not written reads as NaN or -1.
  if (region->isTemporary)
    for (int64_t byte = offset; byte < offset + access.bytes; ++byte)
      if (region->history[byte].writer.phase < clock.blockStart)
        *std::bit_cast<std::byte *>(region->begin + byte) = std::byte{0xFF};
  for (int64_t byte = offset; byte < offset + access.bytes; ++byte)
    if (const char *race =
            findRace(region->history[byte], access.use, *region, clock))
      return describe(race);
  return {};
}

} // namespace pw::simulator
