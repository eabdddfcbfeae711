// The instructions by which threads meet: barriers, fences, shuffles, votes and
// asynchronous copies.

#include "lib/Simulator/Execution.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringMap.h"

#include <cstring>

using namespace llvm;

namespace pw::simulator {
namespace {

using Lanes = std::array<uint64_t, warpSize>;

/// The last operand says which lanes take part.
void checkMask(Execution &execution) {
  for (size_t lane : seq(warpSize))
    if (execution.readAs<int32_t>(execution.operation.operands.size() - 1,
                                  lane) != -1)
      execution.block.report("names only some of its warp's lanes");
}

/// `combine` gives a lane's result from what all lanes offer.
template <typename Combine>
Meaning acrossWarp(Combine combine) {
  return {Scope::Warp, 1, [=](Execution &execution) {
            checkMask(execution);
            Lanes offered;
            for (size_t lane : seq(warpSize))
              offered[lane] = execution.read(1, lane);
            for (size_t lane : seq(warpSize))
              execution.write(0, lane, combine(offered, lane, execution));
          }};
}

enum class Shuffle : uint8_t { Up, Down, Butterfly, Index };

Meaning shuffle(Shuffle mode) {
  return acrossWarp([=](const Lanes &offered, int lane, Execution &execution) {
    int given = execution.readAs<int>(2, lane) & 31,
        packed = execution.readAs<int>(3, lane), segment = packed >> 8 & 31,
        first = lane & segment, limit = first | (packed & 31 & ~segment);
    int source = std::array{lane - given, lane + given, lane ^ given,
                            first | (given & ~segment)}[static_cast<int>(mode)];
    bool isValid = mode == Shuffle::Up ? source >= limit : source <= limit;
    return offered[isValid ? source : lane];
  });
}

template <typename Test>
uint32_t findLanes(const Lanes &offered, Test test) {
  uint32_t found = 0;
  for (auto [lane, value] : enumerate(offered))
    found |= uint32_t{test(value)} << lane;
  return found;
}

template <typename Decide>
Meaning vote(Decide decide) {
  return acrossWarp([=](const Lanes &offered, auto &&...) {
    return decide(findLanes(offered, [](uint64_t vote) { return vote != 0; }));
  });
}

Meaning match() {
  return acrossWarp([](const Lanes &offered, size_t lane, Execution &) {
    return findLanes(offered,
                     [&](uint64_t other) { return other == offered[lane]; });
  });
}

template <typename T, typename Combine>
Meaning reduce(Combine combine) {
  return acrossWarp([=](const Lanes &offered, auto &&...) {
    auto total = static_cast<T>(offered.front());
    for (uint64_t value : drop_begin(offered))
      total = combine(total, static_cast<T>(value));
    return static_cast<uint32_t>(total);
  });
}

void passBarrier(Execution &execution) { execution.block.clock.passBarrier(); }

/// `decide` takes the number of threads that say yes, and that of all.
template <typename Decide>
Meaning countAtBarrier(Decide decide) {
  return {Scope::Block, 1, [=](Execution &execution) {
            auto all = seq(execution.threads.size());
            size_t count = count_if(
                all, [&](size_t lane) { return execution.read(2, lane); });
            for (size_t lane : all)
              execution.write(0, lane, decide(count, all.size()));
            passBarrier(execution);
          }};
}

/// The bytes arrive at once, but nobody may touch them before the wait.
void startCopy(Execution &execution) {
  Thread &thread = execution.threads.front();
  int64_t source = execution.readAs<int64_t>(1),
          bytes = execution.readAs<uint32_t>(2),
          taken = execution.readAs<uint32_t>(
              execution.operation.operands.size() - 1);
  bool isPastL1 = StringRef(execution.operation.opcode).contains(".cg.");
  if (taken > bytes ||
      (bytes != 16 && (isPastL1 || (bytes != 4 && bytes != 8))))
    return execution.block.report("asks cp.async for " + Twine(taken) + " of " +
                                  Twine(bytes) + " bytes");
  if (taken && !execution.block.check({thread.base ? thread.base : source,
                                       source, taken, bytes, Use::Read}))
    return;
  std::byte *target =
      execution.accessShared(execution.read(0), bytes, Use::Copy);
  if (!target)
    return;
  std::memset(target, 0, bytes);
  std::copy_n(std::bit_cast<const std::byte *>(source), taken, target);
  thread.copies.push_back(
      {std::bit_cast<int64_t>(target), bytes, thread.committedGroups});
}

void commitCopies(Execution &execution) {
  ++execution.threads.front().committedGroups;
}

void awaitCopies(Execution &execution, int64_t pendingGroups) {
  Thread &thread = execution.threads.front();
  std::erase_if(thread.copies, [&](Thread::Copy copy) {
    bool isDone = copy.group < thread.committedGroups - pendingGroups;
    if (isDone)
      execution.block.memory.finishCopy(copy.address, copy.bytes,
                                        execution.block.clock);
    return isDone;
  });
}

/// By the opcode and its number of operands.
StringMap<Meaning> listMeanings() {
  auto alone = [](auto run) { return Meaning{Scope::Thread, 0, run}; };
  Meaning proxyFence = alone(
      [](Execution &execution) { execution.block.clock.passProxyFence(); });
  return {
      {"trap/0", alone([](Execution &execution) {
         execution.block.report("stops at a trap");
       })},
      {"bar.sync/1", {Scope::Block, 0, passBarrier}},
      {"bar.red.and.pred/3", countAtBarrier(std::equal_to())},
      {"bar.red.or.pred/3",
       countAtBarrier([](size_t count, size_t) { return count > 0; })},
      {"bar.red.popc.u32/3",
       countAtBarrier([](size_t count, size_t) { return count; })},
      {"bar.warp.sync/1",
       {Scope::Warp, 0,
        [](Execution &execution) {
          checkMask(execution);
          execution.block.clock.passWarpBarrier();
        }}},
      // Only barriers order a block's threads here, so this allows nothing
      // more.
      {"membar.cta/0", alone([](Execution &) {})},
      {"membar.gl/0", alone([](Execution &execution) {
         execution.block.clock.passDeviceFence();
       })},
      {"fence.proxy.async/0", proxyFence},
      {"fence.proxy.async.shared::cta/0", proxyFence},
      {"shfl.sync.up.b32/5", shuffle(Shuffle::Up)},
      {"shfl.sync.down.b32/5", shuffle(Shuffle::Down)},
      {"shfl.sync.bfly.b32/5", shuffle(Shuffle::Butterfly)},
      {"shfl.sync.idx.b32/5", shuffle(Shuffle::Index)},
      {"vote.sync.all.pred/3", vote([](uint32_t yes) { return ~yes == 0; })},
      {"vote.sync.any.pred/3", vote([](uint32_t yes) { return yes != 0; })},
      {"vote.sync.ballot.b32/3", vote([](uint32_t yes) { return yes; })},
      {"match.any.sync.b32/3", match()},
      {"match.any.sync.b64/3", match()},
      {"redux.sync.add.s32/3", reduce<uint32_t>(std::plus())},
      {"redux.sync.and.b32/3", reduce<uint32_t>(std::bit_and())},
      {"redux.sync.or.b32/3", reduce<uint32_t>(std::bit_or())},
      {"redux.sync.max.s32/3", reduce<int32_t>(std::ranges::max)},
      {"redux.sync.min.s32/3", reduce<int32_t>(std::ranges::min)},
      {"redux.sync.max.u32/3", reduce<uint32_t>(std::ranges::max)},
      {"redux.sync.min.u32/3", reduce<uint32_t>(std::ranges::min)},
      {"cp.async.ca.shared.global/3", alone(startCopy)},
      {"cp.async.ca.shared.global/4", alone(startCopy)},
      {"cp.async.cg.shared.global/3", alone(startCopy)},
      {"cp.async.cg.shared.global/4", alone(startCopy)},
      {"cp.async.commit_group/0", alone(commitCopies)},
      {"cp.async.wait_group/1", alone([](Execution &execution) {
         awaitCopies(execution, execution.readAs<int32_t>(0));
       })},
      {"cp.async.wait_all/0", alone([](Execution &execution) {
         commitCopies(execution);
         awaitCopies(execution, 0);
       })}};
}

} // namespace

std::optional<Meaning> findExchange(StringRef opcode, size_t operands) {
  static const auto *meanings = new StringMap<Meaning>(listMeanings());
  auto found = meanings->find((opcode + "/" + Twine(operands)).str());
  return found == meanings->end() ? std::nullopt : std::optional(found->second);
}

} // namespace pw::simulator
