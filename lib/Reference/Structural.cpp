// The ops that broadcast, reduce, rearrange, construct or multiply.

#include "lib/Reference/Array.h"
#include "lib/Reference/Philox.h"

#include "dialects/pw/Ops.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace llvm;

namespace pw::reference {
namespace {

size_t toAxis(uint64_t written, size_t rank) {
  return static_cast<int64_t>(written) < 0 ? written + rank : written;
}

/// a·b + c; integers wrap.
Number multiplyAdd(Number a, Number b, Number c, Element element) {
  if (isFloat(element))
    return a * b + c;
  auto bits = [](Number x) {
    return static_cast<uint64_t>(static_cast<int64_t>(x));
  };
  return static_cast<int64_t>(bits(a) * bits(b) + bits(c));
}

Result withShape(const Tensor &x, const Index &shape) {
  TensorType type{x.type.element, shape};
  if (any_of(shape, [](int64_t size) { return size < 0; }) ||
      type.getBytes() != x.type.getBytes())
    return makeError("cannot reshape {0} to {1}", formatShape(x.type.shape),
                     formatShape(shape));
  return Tensor{type, x.buffer};
}

TensorType statedType(const Call &call) {
  TensorType type = call.type;
  const auto *next = call.sizes.begin();
  for (int64_t &size : type.shape)
    size = size == TensorType::anySize ? *next++ : size;
  return type;
}

/// Reduces `x` to `shape`, which has x's rank and a 1 for each reduced axis.
Result reduce(const Tensor &x, const Index &shape, StringRef kind) {
  Index window = x.type.shape;
  for (auto [size, kept] : zip_equal(window, shape))
    size = size == kept ? 1 : size;
  auto count = static_cast<Number>(TensorType{Element::i1, window}.getCount());
  bool isSum = kind == "sum" || kind == "mean";
  if (!isSum && count == 0)
    return makeError("has no value: an axis of {0} is empty",
                     formatShape(x.type.shape));
  Number direction = kind == "reduce_max" ? 1 : -1;
  return generate({x.type.element, shape}, [&](const Index &corner) {
    Number total = isSum ? 0 : read(x, corner);
    forEachIndex(window, [&](Index index) {
      for (auto [i, start] : zip_equal(index, corner))
        i += start;
      Number next = read(x, index);
      if (isSum)
        total = multiplyAdd(next, 1, total, x.type.element);
      else if (std::isnan(next) || direction * next > direction * total ||
               (next == total && !std::signbit(direction * next)))
        total = next;
    });
    return kind == "mean" ? total / count : total;
  });
}

template <typename Op>
Result reduceAxes(Op op, const Tensor &x) {
  Index kept = x.type.shape, dropped = kept;
  for (int64_t axis : op.getAxes()) {
    kept[toAxis(axis, kept.size())] = 1;
    dropped[toAxis(axis, kept.size())] = -1;
  }
  llvm::erase(dropped, -1);
  Result total = reduce(x, kept, op->getName().stripDialect());
  return total && !op.getKeepDims() ? withShape(*total, dropped)
                                    : std::move(total);
}

Result expand(const Tensor &x, const Index &shape) {
  if (Error error = checkStretches(x.type.shape, shape))
    return error;
  return generate({x.type.element, shape},
                  [&](const Index &index) { return read(x, index); });
}

Result unexpand(const Tensor &x, const Index &shape) {
  if (Error error = checkStretches(shape, x.type.shape))
    return error;
  Index padded = shape;
  padded.insert(padded.begin(), x.type.shape.size() - shape.size(), 1);
  Result total = reduce(x, padded, "sum");
  return total ? withShape(*total, shape) : std::move(total);
}

Result align(AlignOp op, const Tensor &x, size_t rank) {
  size_t axis = toAxis(op.getAxis().value_or(rank - x.type.shape.size()), rank);
  if (auto name = op.getAxisName())
    axis = op.getOrder().value_or("NCHW").find(*name);
  Index shape(rank, 1);
  copy(x.type.shape, shape.data() + axis);
  return withShape(x, shape);
}

Result transpose(const Tensor &x, ArrayRef<int64_t> permutation) {
  TensorType type{x.type.element, {}};
  for (int64_t axis : permutation)
    type.shape.push_back(x.type.shape[toAxis(axis, permutation.size())]);
  return generate(type, [&](const Index &index) {
    Index source(index.size());
    for (auto [axis, i] : zip_equal(permutation, index))
      source[toAxis(axis, index.size())] = i;
    return read(x, source);
  });
}

Result slice(const Tensor &x, uint64_t written, int64_t start, int64_t stop) {
  TensorType type = x.type;
  size_t axis = toAxis(written, type.shape.size());
  int64_t size = type.shape[axis], from = start < 0 ? start + size : start,
          to = stop < 0 ? stop + size : stop;
  if (from < 0 || from > to || to > size)
    return makeError("cannot take {0} to {1} along axis {2} of {3}", start,
                     stop, axis, formatShape(type.shape));
  type.shape[axis] = to - from;
  return generate(type, [&](Index index) {
    index[axis] += from;
    return read(x, index);
  });
}

Result subsample(SubsampleOp op, const Tensor &x) {
  TensorType type = x.type;
  size_t axis = toAxis(op.getAxis(), type.shape.size());
  int64_t step = op.getStepAttr().getInt(), &size = type.shape[axis];
  size = size / step + (size % step != 0);
  return generate(type, [&](Index index) {
    index[axis] *= step;
    return read(x, index);
  });
}

Result reverse(const Tensor &x, ArrayRef<int64_t> axes) {
  return generate(x.type, [&](Index index) {
    for (int64_t written : axes) {
      size_t axis = toAxis(written, index.size());
      index[axis] = x.type.shape[axis] - 1 - index[axis];
    }
    return read(x, index);
  });
}

Result pad(PadOp op, const Tensor &x, const Tensor &value) {
  TensorType type = x.type;
  for (auto [size, low, high] :
       zip_equal(type.shape, op.getLow(), op.getHigh()))
    if (AddOverflow(size, low, size) || AddOverflow(size, high, size))
      return makeError("has a size that overflows 64 bits");
  return generate(type, [&](Index index) {
    for (auto [i, low, size] : zip_equal(index, op.getLow(), x.type.shape)) {
      i -= low;
      if (i < 0 || i >= size)
        return readFlat(value, 0);
    }
    return read(x, index);
  });
}

Result concat(ArrayRef<Tensor> parts, uint64_t written) {
  TensorType type = parts.front().type;
  size_t axis = toAxis(written, type.shape.size());
  for (const Tensor &part : parts.drop_front()) {
    Index joined = part.type.shape;
    joined[axis] = type.shape[axis] += joined[axis];
    if (joined != type.shape)
      return makeError("cannot join {0} and {1}",
                       formatShape(parts[0].type.shape),
                       formatShape(part.type.shape));
  }
  return generate(type, [&](Index index) {
    const Tensor *part = parts.begin();
    for (; index[axis] >= part->type.shape[axis]; ++part)
      index[axis] -= part->type.shape[axis];
    return read(*part, index);
  });
}

int64_t getDiagonal(const Index &index) {
  return index.back() - index[index.size() - 2];
}

Result triangle(const Tensor &x, int64_t diagonal, bool isLower) {
  return generate(x.type, [&](const Index &index) {
    return (isLower ? getDiagonal(index) <= diagonal
                    : getDiagonal(index) >= diagonal)
               ? read(x, index)
               : 0;
  });
}

Result random(const Call &call) {
  const Tensor &seeds = call.tensors[0];
  TensorType type = statedType(call);
  size_t rank = seeds.type.shape.size();
  if (ArrayRef(type.shape).take_front(rank) != ArrayRef(seeds.type.shape))
    return makeError("has seeds of shape {0} for {1}",
                     formatShape(seeds.type.shape), formatShape(type.shape));
  uint64_t drawn = 0;
  return generate(type, [&](const Index &) -> Number {
    uint64_t each = type.getCount() / seeds.type.getCount();
    uint64_t seed = getInteger(seeds, drawn / each), next = drawn++ % each;
    if (isa<RandpermOp>(call.op))
      return drawPermuted(seed, next, each);
    return isa<RandOp>(call.op) ? drawUniform(seed, next, type.element)
                                : drawNormal(seed, next, type.element);
  });
}

/// An einsum of the form "mk,kn->mn".
std::array<StringRef, 3> splitSubscripts(StringRef text) {
  auto [operands, result] = text.split("->");
  return {operands.split(',').first, operands.split(',').second, result};
}

/// An einsum, such as "mk,kn,mn". With five operands, beta·t + alpha·product.
Result product(ArrayRef<Tensor> operands, std::array<StringRef, 3> letters) {
  bool adds = operands.size() == 5;
  ArrayRef<Tensor> factors = operands.slice(adds, 2);
  std::map<char, int64_t> sizes, position;
  for (auto [factor, axes] : zip(factors, letters))
    for (auto [letter, size] : zip_equal(axes, factor.type.shape))
      if (sizes.emplace(letter, size).first->second != size)
        return makeError("cannot multiply {0} by {1}",
                         formatShape(factors[0].type.shape),
                         formatShape(factors[1].type.shape));
  auto pick = [](std::map<char, int64_t> &values, StringRef axes) {
    Index index;
    for (char letter : axes)
      index.push_back(values[letter]);
    return index;
  };
  std::string summed;
  for (char letter : letters[0])
    if (!letters[2].contains(letter))
      summed += letter;
  TensorType type{factors[0].type.element, pick(sizes, letters[2])};
  for (size_t term : {0, 3, 4})
    if (adds)
      if (Error error = checkStretches(operands[term].type.shape, type.shape))
        return error;
  return generate(type, [&](const Index &index) {
    Number total = summed.empty() ? -0.0L : 0;
    forEachIndex(pick(sizes, summed), [&](const Index &inner) {
      for (auto [letter, i] : zip(letters[2], index))
        position[letter] = i;
      for (auto [letter, i] : zip(summed, inner))
        position[letter] = i;
      total = multiplyAdd(read(factors[0], pick(position, letters[0])),
                          read(factors[1], pick(position, letters[1])), total,
                          type.element);
    });
    if (!adds)
      return total;
    return multiplyAdd(read(operands[4], index), total,
                       multiplyAdd(read(operands[3], index),
                                   read(operands[0], index), 0, type.element),
                       type.element);
  });
}

} // namespace

Result evaluateStructural(const Call &call) {
  ArrayRef<Tensor> x = call.tensors;
  auto construct = [&](function_ref<Number(const Index &)> element) {
    return generate(statedType(call), element);
  };
  return TypeSwitch<mlir::Operation *, Result>(call.op)
      .Case([&](ExpandOp) { return expand(x[0], x[1].type.shape); })
      .Case([&](UnexpandOp) { return unexpand(x[0], x[1].type.shape); })
      .Case([&](ConformOp) -> Result {
        if (x[0].type.shape == x[1].type.shape)
          return x[0];
        return makeError("expected shape {0}, but found {1}",
                         formatShape(x[1].type.shape),
                         formatShape(x[0].type.shape));
      })
      .Case([&](CheckSizeOp op) -> Result {
        const Index &shape = x[0].type.shape;
        size_t axis = toAxis(op.getAxis(), shape.size());
        if (shape[axis] == call.sizes[0])
          return x[0];
        return makeError("expected size {0} on axis {1}, but found shape {2}",
                         call.sizes[0], axis, formatShape(shape));
      })
      .Case<FiniteMaxOp, LogSumExpOp>([&](auto op) {
        return evaluateSoftmax(call, op.getAxes(), op.getKeepDims());
      })
      .Case<SoftmaxOp, LogSoftmaxOp>(
          [&](auto op) { return evaluateSoftmax(call, op.getAxes(), true); })
      .Case([&](AlignOp op) { return align(op, x[0], x[1].type.shape.size()); })
      .Case<SumOp, MeanOp, ReduceMaxOp, ReduceMinOp>(
          [&](auto op) { return reduceAxes(op, x[0]); })
      .Case([&](ReshapeOp) { return withShape(x[0], statedType(call).shape); })
      .Case(
          [&](TransposeOp op) { return transpose(x[0], op.getPermutation()); })
      .Case([&](SliceOp op) {
        return slice(x[0], op.getAxis(), op.getStartAttr().getInt(),
                     op.getStopAttr().getInt());
      })
      .Case([&](DynamicSliceOp op) {
        return slice(x[0], op.getAxis(), call.sizes[0],
                     call.sizes[0] + call.sizes[1]);
      })
      .Case([&](SubsampleOp op) { return subsample(op, x[0]); })
      .Case([&](ReverseOp op) { return reverse(x[0], op.getAxes()); })
      .Case([&](PadOp op) { return pad(op, x[0], x[1]); })
      .Case([&](ConcatOp op) { return concat(x, op.getAxis()); })
      .Case<TrilOp, TriuOp>([&](auto op) {
        return triangle(x[0], static_cast<int64_t>(op.getDiagonal()),
                        isa<TrilOp>(op));
      })
      .Case<ZerosOp, OnesOp>([&](auto op) {
        return construct([&](const Index &) { return isa<OnesOp>(op); });
      })
      .Case([&](EyeOp) {
        return construct(
            [](const Index &index) { return getDiagonal(index) == 0; });
      })
      .Case([&](IotaOp op) {
        return construct([&](const Index &index) {
          int64_t position = index[toAxis(op.getAxis(), index.size())];
          return call.type.element == Element::i1 ? position != 0 : position;
        });
      })
      .Case([&](FromSizeOp) {
        return construct([&](const Index &) { return call.sizes[0]; });
      })
      .Case<RandOp, RandnOp, RandpermOp>([&](auto) { return random(call); })
      .Case([&](ContractOp op) {
        return product(x, splitSubscripts(op.getSubscripts()));
      })
      .Case<MmOp, AddmmOp>([&](auto) { return product(x, {"mk", "kn", "mn"}); })
      .Case<MvOp, AddmvOp>([&](auto) { return product(x, {"mk", "k", "m"}); })
      .Case<GerOp, AddrOp>([&](auto) { return product(x, {"m", "n", "mn"}); })
      .Case<BmmOp, BaddbmmOp>(
          [&](auto) { return product(x, {"bmk", "bkn", "bmn"}); })
      .Case([&](AddbmmOp) { return product(x, {"bmk", "bkn", "mn"}); })
      .Case([&](mlir::tensor::CastOp) { return x[0]; })
      .Default([&](mlir::Operation *) { return evaluateIndexing(call); });
}

} // namespace pw::reference
