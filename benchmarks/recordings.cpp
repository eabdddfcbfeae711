// Saves what a program asks of an H100, and prices such a recording. So the
// estimate can be held against times that were measured on older schedules.
//
//   pw-recordings record PROGRAM.mlir > NAME.json
//   pw-recordings price NAME.json...

#include "lib/Driver/Estimate.h"
#include "lib/Driver/Ptx.h"
#include "lib/Driver/Source.h"
#include "tools/Tool.h"
#include "llvm/Support/JSON.h"

using namespace llvm;
using namespace pw;

namespace pw::estimate {

// NOLINTBEGIN(misc-use-internal-linkage): llvm::json finds them by their types.
json::Value toJSON(const Event &event) {
  return json::Array{static_cast<int>(event.kind),
                     event.bytes,
                     event.words,
                     event.kernel,
                     json::Array(event.grid),
                     json::Array(event.block),
                     event.isInGraph};
}

bool fromJSON(const json::Value &value, Event &event, json::Path path) {
  const json::Array *fields = value.getAsArray();
  int kind = 0;
  std::vector<int64_t> grid, block;
  auto read = [&, next = 0](auto &...field) mutable {
    return fields && fields->size() == sizeof...(field) &&
           (json::fromJSON((*fields)[next++], field, path) && ...);
  };
  if (!read(kind, event.bytes, event.words, event.kernel, grid, block,
            event.isInGraph) ||
      grid.size() != event.grid.size() || block.size() != event.block.size())
    return false;
  event.kind = static_cast<Event::Kind>(kind);
  copy(grid, event.grid.begin());
  copy(block, event.block.begin());
  return true;
}

bool fromJSON(const json::Value &value, Recording &recording, json::Path path) {
  json::ObjectMapper fields(value, path);
  std::vector<int64_t> addresses, sizes;
  if (!fields || !fields.map("kernels", recording.kernels) ||
      !fields.map("events", recording.events) ||
      !fields.map("addresses", addresses) || !fields.map("sizes", sizes) ||
      !fields.map("caller_us", recording.callerTime) ||
      !fields.map("pooled_bytes", recording.pooledBytes))
    return false;
  for (auto [address, size] : zip(addresses, sizes))
    recording.allocations[address] = size;
  return true;
}
// NOLINTEND(misc-use-internal-linkage)

} // namespace pw::estimate

namespace {

json::Value record(StringRef path) {
  Program program = check(Program::parse(check(readSource(path)), ""));
  CpuTarget host = check(CpuTarget::create("native"));
  Compilation compilation(program, host,
                          {false, Forms::Both, Backend::Cuda, defaultGpu}, {});
  estimate::Recording recording = check(recordCall(compilation, {})).recording;
  return json::Object{
      {"kernels", recording.kernels},
      {"events", recording.events},
      {"addresses", json::Array(make_first_range(recording.allocations))},
      {"sizes", json::Array(make_second_range(recording.allocations))},
      {"caller_us", recording.callerTime},
      {"pooled_bytes", recording.pooledBytes}};
}

json::Value price(StringRef path) {
  estimate::Estimate found = check(estimate::predict(
      check(json::parse<estimate::Recording>(
          check(readSource(path))->getBuffer())),
      kernel::Target::findGpu(defaultGpu).value_or(kernel::Target())));
  json::Object parts;
  for (const auto &[name, part] : found.parts) {
    const gpu::KernelWork &work = part.work;
    parts[name] = json::Object{{"us", part.microseconds},
                               {"launches", part.launches},
                               {"bound", gpu::describe(part.longest.bound)},
                               {"is_guess", part.isGuess},
                               {"blocks", work.blocks},
                               {"threads", work.threads},
                               {"registers", work.registers},
                               {"issued", work.instructions.issued},
                               {"logic", work.instructions.logic},
                               {"special", work.instructions.special},
                               {"f64", work.instructions.f64},
                               {"access", work.instructions.access},
                               {"memory_bytes", work.memoryBytes},
                               {"cache_bytes", work.cacheBytes},
                               {"atomic_sectors", work.atomicSectors},
                               {"atomics_on_one_line", work.atomicsOnOneLine},
                               {"block_cycles", work.blockCycles}};
  }
  return json::Object{{"us", found.microseconds},
                      {"device_us", found.deviceMicroseconds},
                      {"launches", found.launches},
                      {"parts", std::move(parts)}};
}

} // namespace

int main(int argc, char **argv) {
  cl::OptionCategory category("pw-recordings options");
  cl::opt<std::string> verb(cl::Positional, cl::Required, cl::cat(category),
                            cl::desc("record|price"));
  cl::list<std::string> files(cl::Positional, cl::OneOrMore, cl::cat(category),
                              cl::desc("FILE..."));
  parseFlags(argc, argv, "Records and prices calls on an H100\n", category);
  if (verb != "record" && verb != "price")
    check(createStringError("expected record or price, but found " + verb));
  // This initialises LLVM's target.
  createDeviceMachine(leastArchitecture);
  for (const std::string &file : files)
    outs() << (verb == "record" ? record(file) : price(file)) << "\n";
  return finish();
}
