#include "lib/Runtime/Function.h"

#include "pw/abi.h"

#include <bit>

namespace pw::runtime {
namespace {

std::string formatMessage(const int64_t *frame) {
  std::string text = std::bit_cast<const char *>(frame[PW_FRAME_MESSAGE]);
  size_t at = 0;
  for (int slot = PW_FRAME_MESSAGE_SIZES;
       (at = text.find("{}", at)) != std::string::npos; ++slot)
    text.replace(at, 2,
                 slot < PW_FRAME_HEADER ? std::to_string(frame[slot]) : "?");
  return text;
}

int64_t getAddress(const Buffer &buffer) {
  return std::bit_cast<int64_t>(buffer.get());
}

} // namespace

std::string Signature::check(std::span<const Tensor> inputs) const {
  if (inputs.size() != arguments.size())
    return "@" + name + " takes " + std::to_string(arguments.size()) +
           " inputs, but was given " + std::to_string(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    if (!arguments[i].accepts(inputs[i].type))
      return "input " + std::to_string(i) + " of @" + name + " must be " +
             arguments[i].str() + ", but is " + inputs[i].type.str();
  return {};
}

Outcome call(const Signature &signature, EntryPoints entry,
             std::span<const Tensor> inputs, int64_t threads) {
  std::vector<int64_t> frame;
  frame.reserve(PW_FRAME_HEADER +
                9 * (inputs.size() + signature.results.size()));
  frame.resize(PW_FRAME_HEADER);
  frame[PW_FRAME_THREADS] = threads;
  for (const Tensor &input : inputs)
    frame.push_back(getAddress(input.buffer));
  size_t nextAddress = frame.size();
  frame.resize(frame.size() + signature.results.size());
  for (const Tensor &input : inputs)
    frame.insert(frame.end(), input.type.shape.begin(), input.type.shape.end());
  size_t nextSize = frame.size();
  for (const TensorType &result : signature.results)
    frame.resize(frame.size() + result.shape.size());
  if (entry.prepare(frame.data()))
    return {Outcome::RefusedSizes, formatMessage(frame.data())};

  Outcome outcome;
  outcome.results.reserve(signature.results.size());
  for (TensorType type : signature.results) {
    for (int64_t &size : type.shape)
      size = frame[nextSize++];
    std::optional<size_t> host = signature.hosts[outcome.results.size()];
    std::optional<Tensor> result =
        host ? inputs[*host] : Tensor::allocate(type);
    if (!result)
      return {Outcome::OutOfMemory, describeLackOfMemory(type)};
    frame[nextAddress++] = getAddress(result->buffer);
    outcome.results.push_back(std::move(*result));
  }
  outcome.scratchBytes = frame[PW_FRAME_SCRATCH_BYTES];
  Buffer scratch =
      outcome.scratchBytes ? allocate(outcome.scratchBytes) : nullptr;
  if (outcome.scratchBytes && !scratch)
    return {Outcome::OutOfMemory, "there is not enough memory for " +
                                      std::to_string(outcome.scratchBytes) +
                                      " bytes of temporaries"};
  frame[PW_FRAME_SCRATCH] = getAddress(scratch);
  entry.run(frame.data());
  return outcome;
}

} // namespace pw::runtime
