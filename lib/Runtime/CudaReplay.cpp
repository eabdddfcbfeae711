#include "lib/Runtime/CudaReplay.h"

#include "lib/Runtime/Cuda.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <new>

namespace pw::runtime::cuda {

int64_t *Recording::add(const Step &step) {
  auto *own = new (&words[length]) Step(step);
  length += stepWords + step.count;
  ++steps;
  products += !step.function;
  return own->getWords();
}

static uint64_t hashWords(std::span<const int64_t> words) {
  uint64_t hash = 0;
  for (int64_t word : words)
    hash = (std::rotl(hash, 23) ^ word) * 0x9E3779B97F4A7C15;
  return hash;
}

GraphCache::Verdict GraphCache::find(const Recording &run,
                                     const Driver &driver) {
  std::span words = run.getWords();
  lastHash = hashWords(words);
  clock += run.countSteps();
  for (Entry &entry : std::span(entries).first(count)) {
    if (entry.hash == lastHash &&
        std::ranges::equal(words, std::span(entry.words, entry.length))) {
      entry.lastUse = clock;
      return {entry.graph, false};
    }
  }
  Sighting &seen = sightings[(lastHash >> 40) % sightings.size()];
  auto tag = static_cast<uint32_t>(lastHash >> 8);
  seen = {tag, seen.hash == tag ? seen.count + 1 : 1};
  // To build a graph takes as long as a few runs, and for a short run longer.
  uint32_t needed = run.countSteps() >= minReplayedStepsWithProducts ? 2 : 3;
  return {nullptr, seen.count >= needed && makeRoom(run.countSteps(), driver)};
}

/// Only a graph that has long been idle gives way. Otherwise a cycle of more
/// runs than fit would build a graph for each, and use none.
bool GraphCache::makeRoom(int64_t steps, const Driver &driver) {
  while (count == maxGraphs || nodes + steps > maxNodes) {
    Entry &oldest = *std::ranges::min_element(std::span(entries).first(count),
                                              {}, &Entry::lastUse);
    if (clock - oldest.lastUse < 16 * nodes + maxNodes)
      return false;
    // CUDA lets the launches that are queued finish.
    if (oldest.graph)
      driver.cuGraphExecDestroy(oldest.graph);
    --oldest.kernels->users;
    std::free(oldest.words);
    nodes -= oldest.steps;
    oldest = entries[--count];
  }
  return true;
}

bool GraphCache::add(const Recording &run, Handle graph,
                     LoadedKernels &kernels) {
  std::span words = run.getWords();
  auto *copy = static_cast<int64_t *>(std::malloc(words.size_bytes()));
  if (!copy)
    return false;
  std::ranges::copy(words, copy);
  entries[count++] = {lastHash, copy,  words.size(), run.countSteps(),
                      clock,    graph, &kernels};
  nodes += run.countSteps();
  ++kernels.users;
  return true;
}

} // namespace pw::runtime::cuda
