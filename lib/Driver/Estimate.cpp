#include "lib/Driver/Estimate.h"

#include "lib/Driver/Jit.h"
#include "lib/Estimate/Recorder.h"
#include "lib/IO/Status.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace llvm;

namespace pw {
namespace {

/// The runtime makes graphs only of launches that it has seen a few times.
constexpr int warmingCalls = 4;
/// The microseconds of a call from Python on PyTorch's tensors, besides the
/// driver's: see docs/estimates.md.
constexpr double callTime = 6, argumentTime = 0.5, resultTime = 1.9;

/// A frame with the sizes of the arguments, and room for those of the results.
Expected<std::vector<int64_t>> makeFrame(const Signature &signature,
                                         ArrayRef<int64_t> sizes) {
  std::vector<int64_t> frame(PW_FRAME_HEADER + signature.arguments.size() +
                             signature.results.size());
  append_range(frame, sizes);
  for (auto [number, type] : enumerate(signature.arguments)) {
    if (!sizes.empty())
      break;
    if (is_contained(type.shape, TensorType::anySize))
      return makeError("an estimate needs every size, but argument {0} of @{1} "
                       "is {2}; give the inputs",
                       number, signature.name, type.str());
    append_range(frame, type.shape);
  }
  for (const TensorType &type : signature.results)
    frame.resize(frame.size() + type.shape.size());
  return frame;
}

/// `frame` is prepared.
Error runCalls(const Code &code, const Signature &signature,
               std::vector<int64_t> frame, function_ref<void()> start) {
  Place place{1, estimate::getRecordingPlatform().open(0)};
  if (!place.device)
    return takeRuntimeError();
  std::vector<Tensor> tensors;
  std::vector<runtime::Extent> extents;
  size_t count = signature.arguments.size();
  auto add = [&](const TensorType &type, const int64_t *&sizes,
                 std::optional<size_t> host) -> Error {
    TensorType sized{type.element, {sizes, sizes + type.shape.size()}};
    sizes += type.shape.size();
    Expected<Tensor> tensor =
        host ? tensors[*host] : allocateTensor(sized, place);
    if (!tensor)
      return tensor.takeError();
    View view = View::of(*tensor);
    frame[PW_FRAME_HEADER + tensors.size()] = view.address;
    extents.push_back(view.getExtent().value_or(runtime::Extent()));
    extents.back().host = host ? static_cast<int32_t>(*host) : -1;
    tensors.push_back(std::move(*tensor));
    return Error::success();
  };
  const int64_t *sizes =
      frame.data() + PW_FRAME_HEADER + count + signature.results.size();
  for (const TensorType &type : signature.arguments)
    if (Error error = add(type, sizes, std::nullopt))
      return error;
  sizes = frame.data() + frame.size();
  for (const TensorType &type : signature.results)
    sizes -= type.shape.size();
  for (auto [type, host] : zip(signature.results, signature.hosts))
    if (Error error = add(type, sizes, host))
      return error;

  for (int call = 0; call <= warmingCalls; ++call) {
    start();
    std::vector<int64_t> own = frame;
    if (!runtime::run(code.entry, code.kernels.get(), own.data(),
                      std::span(extents).first(count),
                      std::span(extents).subspan(count), place))
      return takeRuntimeError();
  }
  return Error::success();
}

} // namespace

Expected<RecordedCall> recordCall(Compilation &compilation,
                                  ArrayRef<int64_t> sizes) {
  const Signature &signature = compilation.getSignature();
  Expected<std::vector<int64_t>> frame = makeFrame(signature, sizes);
  if (!frame)
    return frame.takeError();
  if (Error error = compilation.getTarget().checkRunsHere())
    return error;
  if (Error error = compilation.lowerTo(Stage::LLVM))
    return error;
  mlir::OwningOpRef module(compilation.getModule().clone());
  RecordedCall call{{}, kernel::Target::of(*module), 0, {}};
  for (auto device : module->getOps<mlir::gpu::GPUModuleOp>())
    for (auto function : device.getOps<mlir::LLVM::LLVMFuncOp>())
      call.locations[function.getName()] = function.getLoc();
  // As for the simulator, the arrays in shared memory stay apart.
  Expected<std::string> kernels = generateCode(
      *module, compilation.getTarget(), Backend::CudaSim, "", Output::NVVM);
  if (!kernels)
    return kernels.takeError();
  Expected<Code> code = load(compilation, false);
  if (!code)
    return code.takeError();
  if (!runtime::prepare(code->entry, frame->data(), 1))
    return takeRuntimeError();
  call.scratchBytes = (*frame)[PW_FRAME_SCRATCH_BYTES];
  if (Error error = estimate::record(std::move(*kernels),
                                     [&](function_ref<void()> start) {
                                       return runCalls(*code, signature, *frame,
                                                       start);
                                     })
                        .moveInto(call.recording))
    return error;
  call.recording.callerTime = callTime +
                              argumentTime * std::ssize(signature.arguments) +
                              resultTime * count(signature.hosts, std::nullopt);
  return call;
}

Expected<std::string> printEstimate(Compilation &compilation,
                                    ArrayRef<int64_t> sizes) {
  Expected<RecordedCall> call = recordCall(compilation, sizes);
  if (!call)
    return call.takeError();
  Expected<estimate::Estimate> found =
      estimate::predict(call->recording, call->gpu);
  if (!found)
    return found.takeError();
  return formatv(
      R"({{"estimate_us": {0:f1}, "launches": {1}, "bytes": {2:f0}, "scratch_bytes": {3}, )"
      R"("host_us": {4:f1}, "device_us": {5:f1}})"
      "\n",
      found->microseconds, found->launches, found->bytes, call->scratchBytes,
      found->hostMicroseconds, found->deviceMicroseconds);
}

std::string describe(const estimate::Part &part, const kernel::Target &gpu) {
  std::string text = formatv("about {0:f1} us", part.microseconds);
  if (part.launches > 1)
    text += formatv(" in {0} launches", part.launches);
  text += formatv(", bound by {0}", gpu::describe(part.longest.bound));
  const gpu::KernelWork &work = part.work;
  if (work.instructions.issued)
    text +=
        formatv(", with {0} resident blocks of about {1} registers",
                gpu::TimeModel(gpu).getResidentBlocks(work), work.registers);
  if (part.isGuess)
    text += "; the length of a loop is a guess";
  return text;
}

} // namespace pw
