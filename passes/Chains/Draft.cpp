#include "passes/Chains/Draft.h"

#include "dialects/kernel/Target.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/Chains/Scatters.h"
#include "passes/Chains/Tiling.h"
#include "passes/Fusion/Buffers.h"
#include "passes/PwToLinalg/SizeSolver.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::chains {

namespace {

using conversion::Tensor;

/// A part has at least this many columns, to repay its partial results.
constexpr int64_t minPartColumns = 512;
constexpr double maxF16Scale = 0x1p15;

/// Whether the program only asks whether this sum is 0.
bool isOnlyTested(const Sink &sink, Sizes &sizes) {
  for (const Placed &next :
       followOnlyUses({sink.getTensor(), sink.result}, sink.extents, sizes))
    if (fusion::isPointwise(next.tensor)) {
      Block &body = *next.tensor.getDefiningOp<linalg::GenericOp>().getBody();
      auto test =
          body.getTerminator()->getOperand(0).getDefiningOp<arith::CmpFOp>();
      return sink.kind == Sink::Kind::reduction && test &&
             isa<BlockArgument>(test.getLhs()) &&
             getNumber(test.getRhs()) == 0.0;
    }
  return false;
}

/// A chain with the ops that `elements` need. `inputs` has a tensor for each
/// argument of the old body, and then those that are only to be computed.
ChainOp rebuild(ChainOp old, const Shape &extents, ValueRange inputs,
                ValueRange elements, TypeRange types,
                ArrayRef<Attribute> axes) {
  SmallVector<Operation *> cone = findCone(old, elements);
  SetVector<unsigned> used;
  for (Operation *op : cone)
    for (Value operand : op->getOperands())
      if (auto argument = dyn_cast<BlockArgument>(operand);
          argument && argument.getOwner() == old.getBody())
        used.insert(argument.getArgNumber());
  used.insert_range(
      llvm::seq<unsigned>(old.getBody()->getNumArguments(), inputs.size()));
  ImplicitLocOpBuilder builder(old.getLoc(), old);
  auto chain = ChainOp::create(
      builder, extents,
      llvm::map_to_vector(used,
                          [&](unsigned number) { return inputs[number]; }),
      types, axes);
  builder.createBlock(&chain.getRegion());
  IRMapping copies;
  for (unsigned number : used) {
    Value argument =
        chain.getBody()->addArgument(getBufferType(fusion::getStorageType(
                                         getElementTypeOrSelf(inputs[number]))),
                                     old.getLoc());
    if (number < old.getBody()->getNumArguments())
      copies.map(old.getBody()->getArgument(number), argument);
  }
  for (Operation *op : cone)
    builder.clone(*op, copies);
  ChainYieldOp::create(builder,
                       llvm::map_to_vector(elements, [&](Value element) {
                         return copies.lookup(element);
                       }));
  return chain;
}

} // namespace

/// Null if the sink has to wait for a total of this chain.
Value Draft::buildTotal(const Sink &sink, Value term) {
  Scalars &scalars = body.scalars;
  Type f32 = scalars.builder.getF32Type();
  auto reduce = [&](Value value, Value factor) {
    return TileReduceOp::create(scalars.builder, f32, f32, sink.combiner, value,
                                factor)
        .getTotal();
  };
  if (sink.combiner != Combiner::add) {
    Scaled scaled = scalars.unscale(term);
    return scaled.scale > 0
               ? scalars.scale(scaled.scale, reduce(scaled.value, nullptr))
               : reduce(term, nullptr);
  }
  if (Value maximum = findMaximumOfCounted(term, scalars);
      maximum && isOnlyTested(sink, sizes))
    return scalars.select(
        scalars.make<arith::CmpFOp>(arith::CmpFPredicate::UNE, maximum,
                                    scalars.constant(-HUGE_VAL)),
        scalars.constant(1), scalars.constant(0));
  std::optional<SplitTerm> split = splitTerm(term, scalars);
  if (!split)
    return nullptr;
  Value total;
  if (sink.kind == Sink::Kind::reduction) {
    total = reduce(split->inside, split->factor);
  } else {
    Encoding encoding(sink.op);
    // An f16 has little range to spare.
    if (encoding.half.isF16() &&
        (!split->isBounded ||
         (split->factor && std::abs(split->outside.scale) > maxF16Scale)))
      return nullptr;
    if (encoding.half.isF16())
      split->inside =
          scalars.scale(std::exchange(split->outside.scale, 1), split->inside);
    auto fibers = body.getFibers({sink.other->get(), sink.otherPoint},
                                 sink.getWidth(), encoding);
    total =
        TileProductOp::create(scalars.builder, f32, split->inside, fibers,
                              split->factor, sink.getWidth(), encoding.half);
  }
  // The factors are the same for a whole row, so they are multiplied first.
  Product &outside = split->outside;
  if (outside.factors.empty())
    return scalars.scale(outside.scale, total);
  Value scaled = scalars.multiply(total, scalars.multiplyOut(outside)),
        zero = scalars.constant(0);
  // A row whose terms were all left out stays 0, whatever its factor.
  return split->isGated ? scalars.make<arith::SelectOp>(
                              scalars.make<arith::CmpFOp>(
                                  arith::CmpFPredicate::UNE, total, zero),
                              scaled, zero)
                        : scaled;
}

/// Empty if the sink has to wait for a total of this chain.
SmallVector<Value, 2> Draft::buildElements(const Sink &sink, Value term) {
  Scalars &scalars = body.scalars;
  scalars.builder.setLoc(sink.op->getLoc());
  bool isSum =
      sink.combiner == Combiner::add &&
      (sink.kind == Sink::Kind::reduction || sink.kind == Sink::Kind::product);
  if (!isSum && scalars.traits.of(term).needsTotal)
    return {};
  if (sink.kind == Sink::Kind::store)
    return {term};
  if (sink.kind == Sink::Kind::diagonals)
    return {scalars.make<TileDiagonalsOp>(Combiner::add, term),
            scalars.make<TileDiagonalsOp>(
                Combiner::set, body.get({sink.other->get(), sink.otherPoint}))};
  Value total = buildTotal(sink, term);
  return SmallVector<Value, 2>(total ? 1 : 0, total);
}

/// The tensors that the elements read.
SmallVector<Value> Draft::listInputs(ValueRange elements) {
  SmallVector<Value> inputs(body.unchecked.getArrayRef());
  for (Operation *op : findCone(body.chain, elements))
    if (auto access = dyn_cast<AccessOpInterface>(op);
        access && getBuffer(access))
      inputs.push_back(body.getInput(cast<BlockArgument>(getBuffer(access))));
  return inputs;
}

/// Whether the elements read a tensor that follows from a member's.
bool Draft::needsOwnResult(ValueRange elements) {
  Operation *first = members.front().sink->op;
  SetVector<Operation *> earlier;
  auto need = [&](Value value) {
    if (Operation *op = value.getDefiningOp();
        op && op->getBlock() == first->getBlock() &&
        !op->isBeforeInBlock(first))
      earlier.insert(op);
  };
  llvm::for_each(listInputs(elements), need);
  for (size_t i = 0; i < earlier.size(); ++i)
    earlier[i]->walk(
        [&](Operation *op) { llvm::for_each(op->getOperands(), need); });
  return llvm::any_of(members, [&](const Member &member) {
    return earlier.contains(member.sink->op);
  });
}

bool Draft::tryToAdd(const Sink &sink) {
  if (sink.getSpace() != ArrayRef(body.extents).drop_back())
    return false;
  Value term = body.getTerm(sink);
  if (!term)
    return false;
  SmallVector<Value> elements;
  for (const Member &member : members)
    elements.append(member.elements);
  SmallVector<Operation *> present = findCone(body.chain, elements);
  if (!members.empty() &&
      llvm::none_of(findCone(body.chain, term), [&](Operation *op) {
        return isa<TileDotOp>(op) && llvm::is_contained(present, op);
      }))
    return false;
  SmallVector<Value, 2> own = buildElements(sink, term);
  if (own.empty())
    return false;
  Value total = own.front();
  elements.append(own);
  members.push_back({&sink, own});
  if (needsOwnResult(elements) || !Tiling::choose(body.chain, elements)) {
    members.pop_back();
    // No later sum may follow this maximum.
    if (auto reduce =
            body.scalars.unscale(total).value.getDefiningOp<TileReduceOp>())
      reduce.setCombiner(Combiner::add);
    return false;
  }
  if (sink.summed.empty() && sink.escapes.empty())
    body.define({sink.getTensor(), toPoint(sink.result, sink.extents, sizes)},
                total);
  return true;
}

/// Few blocks of rows would leave the device idle, so they share the columns.
int64_t Draft::chooseParts() {
  ChainAxes axes = body.chain.getAxes();
  // Only plain totals can be merged afterwards.
  for (const Member &member : members)
    if (!member.sink->escapes.empty() ||
        llvm::count_if(findCone(body.chain, member.elements),
                       llvm::IsaPred<TileReduceOp, TileProductOp>) > 1)
      return 1;
  Shape grid(ArrayRef(body.extents).take_front(axes.column));
  grid.back() = sizes.ceilDivide(grid.back(), sizes.constant(keptRows));
  int64_t blocks = getVolume(grid).value_or(INT64_MAX),
          processors = Target::of(body.chain).processors;
  if (blocks >= processors)
    return 1;
  int64_t most =
      getConstantIntValue(body.extents[axes.column]).value_or(maxSide) /
      minPartColumns;
  return std::max<int64_t>(std::min(2 * processors / blocks, most), 1);
}

/// The pointwise ops after a product join it, up to the last of the narrowest
/// type. Their result is then written once, in the layout that is wanted.
Draft::Output Draft::chooseOutput(const Member &member, bool hasParts) {
  const Sink &sink = *member.sink;
  Output output{
      {sink.getTensor(), sink.result}, member.elements.front(), sink.summed, 1};
  if (hasParts)
    output.summed.insert(output.summed.begin(), body.chain.getAxes().part);
  // Later chains then have the maximum in the units that this one found it in.
  if (Scaled scaled = body.scalars.unscale(output.element);
      sink.combiner != Combiner::add) {
    output.element = scaled.value;
    output.scale = scaled.scale;
  }
  if (sink.kind != Sink::Kind::product || !output.summed.empty())
    return output;
  body.extents.back() = sink.extents.back();
  for (const Placed &next :
       followOnlyUses(output.placed, sink.extents, sizes)) {
    if (middle.tensors.contains(next.tensor))
      break;
    body.absorb(next.tensor);
    Value element =
        body.get({next.tensor, toPoint(next.placement, sink.extents, sizes)});
    if (!element || !body.scalars.traits.of(element).needsTotal ||
        needsOwnResult(element))
      break;
    if (getByteWidth(element.getType()) <=
        getByteWidth(output.element.getType())) {
      output.placed = next;
      output.element = element;
    }
  }
  return output;
}

void Draft::replace(const Sink &sink, const Output &output, Value result) {
  tensors.builder.setLoc(sink.op->getLoc());
  Tensor x = tensors.wrap(result);
  if (!output.summed.empty())
    x = tensors.reduce(x, llvm::to_vector(llvm::seq(std::ssize(output.summed))),
                       sink.combiner);
  if (output.scale != 1)
    x = tensors.map(
        x, x.shape, x.getElementType(),
        [&](ImplicitLocOpBuilder &at, ValueRange in) -> Value {
          return arith::MulFOp::create(
              at, in[0],
              arith::ConstantOp::create(
                  at, at.getF32FloatAttr(static_cast<float>(output.scale))));
        });
  Value old = output.placed.tensor,
        fresh = tensors.view(x, fusion::getShape(old, sizes)).value;
  old.replaceAllUsesWith(fresh);
  if (sink.kind == Sink::Kind::store)
    middle.originals[fresh] = old;
}

void Draft::finish() {
  ChainAxes axes = body.chain.getAxes();
  int64_t parts = chooseParts(), width = 1;
  SmallVector<Output> outputs;
  SmallVector<Value> elements, inputs;
  SmallVector<Type> types;
  SmallVector<Attribute> resultAxes;
  auto addResult = [&](Value element, ArrayRef<int64_t> own,
                       const Shape &shape) {
    elements.push_back(element);
    types.push_back(getTensorType(shape, element.getType()));
    resultAxes.push_back(tensors.builder.getDenseI64ArrayAttr(own));
  };
  for (const Member &member : members) {
    const Sink &sink = *member.sink;
    const Output &output =
        outputs.emplace_back(chooseOutput(member, parts > 1));
    width = std::max(width, sink.getWidth());
    if (sink.kind == Sink::Kind::diagonals) {
      auto all = listDiagonalAxes(sink, sizes);
      for (Value element : member.elements)
        addResult(element, llvm::to_vector(llvm::make_first_range(all)),
                  llvm::to_vector(llvm::make_second_range(all)));
      continue;
    }
    SmallVector<int64_t> own(output.summed);
    own.append(flatten(output.placed.placement));
    addResult(output.element, own, llvm::map_to_vector(own, [&](int64_t axis) {
                return axis == axes.part ? sizes.constant(parts)
                                         : sink.extents[axis];
              }));
  }
  for (BlockArgument argument : body.chain.getBody()->getArguments())
    inputs.push_back(body.getInput(argument));
  // An ordinary kernel checks the indices, and stores next to nothing.
  for (Value indices : body.unchecked) {
    Tensor all = tensors.wrap(indices);
    inputs.push_back(
        tensors
            .reduce(all, llvm::to_vector(llvm::seq(std::ssize(all.shape))),
                    Combiner::max)
            .value);
  }
  Shape extents = body.extents;
  extents[axes.part] = sizes.constant(parts);
  extents[axes.narrow] = sizes.constant(width);
  ChainOp chain =
      rebuild(body.chain, extents, inputs, elements, types, resultAxes);
  ValueRange results = chain.getTensors();
  for (auto [member, output] : llvm::zip(members, outputs)) {
    if (member.sink->kind == Sink::Kind::diagonals)
      scatterSums(*member.sink, results[0], results[1]);
    else
      replace(*member.sink, output, results[0]);
    results = results.drop_front(member.elements.size());
  }
}

void pruneChain(ChainOp chain) {
  SmallVector<Value> results, elements, inputs(chain.getInputs());
  SmallVector<Attribute> axes;
  for (auto [result, element, own] : llvm::zip(
           chain.getTensors(), chain.getBody()->getTerminator()->getOperands(),
           chain.getResultAxes()))
    if (!result.use_empty()) {
      results.push_back(result);
      elements.push_back(element);
      axes.push_back(own);
    }
  // The inputs that nothing reads are checks.
  for (auto [input, argument] :
       llvm::zip(chain.getInputs(), chain.getBody()->getArguments()))
    if (argument.use_empty())
      inputs.push_back(input);
  if (!results.empty())
    for (auto [old, fresh] :
         llvm::zip(results, rebuild(chain, chain.getSizes(), inputs, elements,
                                    ValueRange(results).getTypes(), axes)
                                .getTensors()))
      old.replaceAllUsesWith(fresh);
  chain.erase();
}

} // namespace pw::chains
