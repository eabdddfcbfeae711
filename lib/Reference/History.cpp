#include "lib/Reference/History.h"

#include "dialects/pw/Ops.h"

#include <cmath>

using namespace llvm;

namespace pw::reference {
namespace {

using Test = bool (*)(Number);
bool isNan(Number x) { return std::isnan(x); }
bool isNonFinite(Number x) { return !std::isfinite(x); }

Number readSpot(const Spot &spot) {
  return readFlat(spot.tensor, spot.position);
}

/// The operands' elements that a pointwise op takes for one of its result.
SmallVector<Spot> findOperands(const Call &call, const Spot &result) {
  return map_to_vector(call.tensors, [&](const Tensor &operand) {
    int64_t rest = result.position, position = 0, stride = 1;
    for (auto [size, own] :
         zip(reverse(result.tensor.type.shape), reverse(operand.type.shape))) {
      position += own == 1 ? 0 : rest % size * stride;
      rest /= size, stride *= own;
    }
    return Spot{operand, position};
  });
}

std::optional<Spot> blameOperand(const Call &call, const Spot &result,
                                 Test isBad) {
  SmallVector<Spot> operands = findOperands(call, result);
  if (isa<SelectOp>(call.op))
    return operands[readSpot(operands[0]) ? 1 : 2];
  const Spot *found =
      find_if(operands, [&](const Spot &x) { return isBad(readSpot(x)); });
  return found == operands.end() ? std::nullopt : std::optional(*found);
}

/// Needs no knowledge of the op: it runs again with fewer and fewer of its bad
/// elements, until one of them alone makes the difference.
Expected<std::optional<Spot>> blameByBisection(const Call &call,
                                               const Spot &result, Test isBad) {
  std::vector<std::pair<size_t, int64_t>> suspects;
  for (auto [operand, tensor] : enumerate(call.tensors))
    for (int64_t i = 0, count = tensor.type.getCount(); i < count; ++i)
      if (isBad(readFlat(tensor, i)))
        suspects.emplace_back(operand, i);
  // The least number of suspects that is enough lies from `low` to `high`.
  size_t low = 0, high = suspects.size();
  while (low < high) {
    size_t kept = (low + high) / 2;
    Call healed = call;
    for (Tensor &tensor : healed.tensors)
      if (Error error = copyTensor(tensor).moveInto(tensor))
        return error;
    for (auto [operand, i] : drop_begin(suspects, kept))
      setFloat(healed.tensors[operand], i, 1);
    Result again = evaluateStructural(healed);
    if (!again)
      return again.takeError();
    if (isBad(readFlat(*again, result.position)))
      high = kept;
    else
      low = kept + 1;
  }
  if (!low)
    return std::nullopt;
  auto [operand, i] = suspects[low - 1];
  return Spot{call.tensors[operand], i};
}

/// The operand's element that passes `isBad` on to the result's, if one does.
Expected<std::optional<Spot>> blame(const Call &call, const Spot &result,
                                    Test isBad) {
  if (call.op->hasTrait<Broadcasts>())
    return blameOperand(call, result, isBad);
  return blameByBisection(call, result, isBad);
}

std::vector<std::string> describeOperands(const Call &call,
                                          const Spot &result) {
  std::vector<std::string> texts;
  if (call.op->hasTrait<Broadcasts>())
    for (const Spot &operand : findOperands(call, result))
      texts.push_back(formatElement(operand.tensor, operand.position));
  else
    for (const Tensor &operand : call.tensors)
      texts.push_back("a tensor of " + operand.type.str());
  return texts;
}

} // namespace

std::string Spot::str() const {
  std::string value = formatElement(tensor, position);
  return tensor.type.shape.empty()
             ? value
             : value + " at " + formatIndex(tensor.type, position);
}

std::optional<Spot> findNonFinite(const Tensor &tensor) {
  std::optional<Spot> infinity;
  int64_t count = isFloat(tensor.type.element) ? tensor.type.getCount() : 0;
  for (int64_t i = 0; i < count; ++i) {
    double x = getFloat(tensor, i);
    if (std::isnan(x))
      return Spot{tensor, i};
    if (std::isinf(x) && !infinity)
      infinity = {tensor, i};
  }
  return infinity;
}

void History::add(const Tensor &tensor, Call call, int64_t offset) {
  auto sharesBuffer = [&](const Tensor &x) {
    return x.buffer == tensor.buffer;
  };
  if (none_of(call.tensors, sharesBuffer) && findNonFinite(tensor))
    records[tensor.buffer.get()] = {tensor, std::move(call), offset};
}

void History::addResult(const Call &call, const Tensor &result) {
  add(result, call, 0);
}

void History::addPart(const Tensor &whole, int64_t position,
                      const Tensor &part) {
  add(part, {nullptr, {whole}, {}, {}}, position * part.type.getCount());
}

void History::addStack(SmallVector<Tensor> parts, const Tensor &whole) {
  add(whole, {nullptr, std::move(parts), {}, {}}, 0);
}

Expected<SmallVector<History::Origin, 2>> History::trace(Spot spot) const {
  SmallVector<Origin, 2> origins;
  for (auto found = records.find(spot.tensor.buffer.get());
       found != records.end(); found = records.find(spot.tensor.buffer.get())) {
    const auto &[tensor, call, offset] = found->second;
    spot.tensor = tensor;
    if (!call.op) {
      int64_t at = offset + spot.position,
              each = call.tensors.front().type.getCount();
      spot = {call.tensors[at / each], at % each};
      continue;
    }
    bool seeksNan = isNan(readSpot(spot));
    std::optional<Spot> source;
    if (Error error =
            blame(call, spot, seeksNan ? isNan : isNonFinite).moveInto(source))
      return error;
    if (!source) {
      origins.insert(origins.begin(),
                     {call.op, spot, describeOperands(call, spot)});
      if (seeksNan)
        if (Error error = blame(call, spot, isNonFinite).moveInto(source))
          return error;
      if (!source)
        return origins;
    }
    spot = *source;
  }
  origins.insert(origins.begin(), {nullptr, spot, {}});
  return origins;
}

} // namespace pw::reference
