#include "lib/Simulator/Streams.h"

namespace pw::simulator {

static constexpr const char *waitsInCapture =
    "the host may not wait while a graph is captured";

void Streams::queue(Handle stream, Work work) {
  if (isCaptured(stream))
    captures[stream].steps.push_back(std::move(work));
  else
    queues[stream].push_back({std::move(work), false});
}

void Streams::queueFree(Handle stream, Work work) {
  if (isCaptured(stream))
    captures[stream].frees.push_back(std::move(work));
  else if (isBusy(stream))
    queues[stream].push_back({std::move(work), true});
  else
    work();
}

std::string Streams::wait(Handle stream, const bool &isDone) {
  if (isCaptured(stream))
    return waitsInCapture;
  std::string fault;
  auto queue = queues.extract(stream);
  if (!queue)
    return fault;
  std::vector<Step> &steps = queue.mapped();
  auto step = steps.begin();
  for (; step != steps.end() && !isDone; ++step) {
    if (step->frees)
      step->work();
    else if (fault.empty())
      fault = step->work();
  }
  steps.erase(steps.begin(), step);
  if (!steps.empty())
    queues.insert(std::move(queue));
  return fault;
}

std::string Streams::waitForAll() {
  if (!captures.empty())
    return waitsInCapture;
  std::string first;
  while (!queues.empty())
    if (std::string fault = wait(queues.begin()->first); first.empty())
      first = std::move(fault);
  return first;
}

} // namespace pw::simulator
