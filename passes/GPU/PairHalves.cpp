// A thread's code has the copies of one op side by side, so neighbouring
// roundings belong to neighbouring elements, which loads and stores have in one
// word too.

#include "passes/GPU/Assembly.h"
#include "passes/GPU/Halves.h"
#include "passes/GPU/Passes.h"

#include "dialects/Elements.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace pw {

#define GEN_PASS_DEF_GPUPAIRHALVESPASS
#include "passes/GPU/Passes.h.inc"

namespace {

using gpu::findConstantHalf;
using gpu::findHalf;
using gpu::skipBitcasts;

bool isRounding(Operation *op) {
  return isa_and_nonnull<arith::TruncFOp>(op) &&
         op->getOperand(0).getType().isF32() &&
         isHalf(op->getResult(0).getType());
}

StringRef spellPair(Type half) { return half.isBF16() ? "bf16x2" : "f16x2"; }

std::string spellExtreme(Operation *op, Type half) {
  return ((isa<arith::MaximumFOp>(op) ? "max.NaN." : "min.NaN.") +
          spellPair(half))
      .str();
}

class Pairer {
public:
  explicit Pairer(Operation *function)
      : builder(function->getLoc(), function->getContext()) {}

  void visit(Operation *op) {
    builder.setInsertionPoint(op);
    builder.setLoc(op->getLoc());
    if (isRounding(op) && !places.contains(op->getResult(0)))
      pairWithNext(cast<arith::TruncFOp>(op));
    else if (auto element = dyn_cast<vector::ExtractOp>(op))
      takeFromWord(element);
    else if (auto vector = dyn_cast<vector::FromElementsOp>(op))
      buildFromWords(vector);
    else if (isa<arith::MaximumFOp, arith::MinimumFOp>(op))
      for (Type half :
           std::array<Type, 2>{builder.getBF16Type(), builder.getF16Type()})
        compareWords(op, half);
    else if (isa<arith::BitcastOp>(op) && op->getResult(0).getType().isF32())
      widenFromWord(op->getResult(0));
  }

  /// Only at the end, since until then they show which values are halves.
  void replaceOldValues() {
    for (auto [old, wide] : widenings)
      old.replaceAllUsesWith(wide);
    for (auto [half, place] : places) {
      if (!isRounding(half.getDefiningOp()))
        continue;
      builder.setInsertionPoint(half.getDefiningOp());
      Value(half).replaceAllUsesWith(unpack(place, half.getType()));
    }
  }

private:
  struct Place {
    Value word;
    bool isHigh = false;
    /// The low half is 0.
    bool isAlone = false;
  };

  Value constant(int64_t bits) {
    return arith::ConstantIntOp::create(builder, static_cast<int32_t>(bits),
                                        32);
  }

  /// As assembly, since LLVM would move other ops into its types of halves.
  Value run(const Twine &opcode, ValueRange operands) {
    return gpu::writeInstruction(builder, opcode, builder.getI32Type(),
                                 operands);
  }

  Value unpack(Place place, Type half) {
    Value word = place.isHigh
                     ? arith::ShRUIOp::create(builder, place.word, constant(16))
                     : place.word;
    return arith::BitcastOp::create(
        builder, half,
        arith::TruncIOp::create(builder, builder.getI16Type(), word));
  }

  static bool isWord(Place low, Place high) {
    return low.word && low.word == high.word && !low.isHigh && high.isHigh;
  }

  Value pack(Value low, Value high) {
    if (isWord(places.lookup(low), places.lookup(high)))
      return places.lookup(low).word;
    auto extend = [&](Value half) -> Value {
      return arith::ExtUIOp::create(
          builder, builder.getI32Type(),
          builder.createOrFold<arith::BitcastOp>(builder.getI16Type(), half));
    };
    Value upper = arith::ShLIOp::create(builder, extend(high), constant(16));
    return arith::OrIOp::create(builder, extend(low), upper);
  }

  /// The word of two f32 that are exactly halves, or null.
  Value narrowExactly(Value low, Value high, Type half) {
    if (auto first = findConstantHalf(low, half))
      if (auto second = findConstantHalf(high, half))
        return constant(*first | *second << 16);
    Value first = findHalf(low, half), second = findHalf(high, half);
    return first && second ? pack(first, second) : nullptr;
  }

  /// Two results that round as they would through f32, or null. Before sm_90,
  /// the only arithmetic on bf16 is the multiply-add.
  Value computePacked(Operation *low, Operation *high, Type half) {
    if (!isa_and_nonnull<arith::AddFOp, arith::SubFOp, arith::MulFOp,
                         arith::NegFOp, arith::MaximumFOp, arith::MinimumFOp>(
            low) ||
        !high || low->getName() != high->getName())
      return nullptr;
    SmallVector<Value> x;
    for (auto [first, second] :
         llvm::zip(low->getOperands(), high->getOperands()))
      if (!x.emplace_back(narrowExactly(first, second, half)))
        return nullptr;
    if (isa<arith::MaximumFOp, arith::MinimumFOp>(low))
      return run(spellExtreme(low, half), x);
    int64_t ones = half.isBF16() ? 0x3F803F80 : 0x3C003C00, signs = 0x80008000;
    if (isa<arith::AddFOp>(low))
      x = {x[1], constant(ones), x[0]};
    else if (isa<arith::SubFOp>(low))
      x = {x[1], constant(ones | signs), x[0]};
    else if (isa<arith::NegFOp>(low))
      x = {x[0], constant(ones | signs), constant(signs)};
    else
      x.push_back(constant(signs));
    return run("fma.rn." + spellPair(half), x);
  }

  void pairWithNext(arith::TruncFOp low) {
    Type half = low.getType();
    Operation *high = low->getNextNode();
    if (!isRounding(high) || high->getResult(0).getType() != half) {
      // Rounding a pair is four times as fast as rounding one bf16.
      if (half.isBF16()) {
        Value zero =
            arith::ConstantOp::create(builder, builder.getF32FloatAttr(0));
        places[low] = {run("cvt.rn.bf16x2.f32", {low.getIn(), zero}), true,
                       true};
      }
      return;
    }
    Value word = computePacked(low.getIn().getDefiningOp(),
                               high->getOperand(0).getDefiningOp(), half);
    if (!word)
      word = run("cvt.rn." + spellPair(half) + ".f32",
                 {high->getOperand(0), low.getIn()});
    places[low] = {word, false};
    places[high->getResult(0)] = {word, true};
  }

  /// Null unless it has an even number of 16-bit elements.
  VectorType getWordsType(VectorType type) {
    return type.getRank() == 1 && type.getNumElements() % 2 == 0 &&
                   !type.getElementType().isIndex() &&
                   type.getElementTypeBitWidth() == 16
               ? VectorType::get(type.getNumElements() / 2,
                                 builder.getI32Type())
               : nullptr;
  }

  void takeFromWord(vector::ExtractOp element) {
    VectorType type = getWordsType(element.getSourceVectorType());
    if (!type || element.hasDynamicPosition() || element.getNumIndices() != 1)
      return;
    SmallVector<Value> &words =
        vectors[{element.getSource(), element->getBlock()}];
    if (words.empty()) {
      Value all = vector::BitCastOp::create(builder, type, element.getSource());
      for (int64_t number : llvm::seq(type.getNumElements()))
        words.push_back(vector::ExtractOp::create(builder, all, number));
    }
    int64_t position = element.getStaticPosition().front();
    if (position >= 0)
      places[element] = {words[position / 2], position % 2 == 1};
  }

  void buildFromWords(vector::FromElementsOp vector) {
    VectorType type = getWordsType(vector.getType());
    if (!type)
      return;
    auto halves = llvm::map_to_vector(vector.getElements(), skipBitcasts);
    auto words = llvm::map_to_vector(
        llvm::seq(type.getNumElements()), [&](int64_t number) {
          return pack(halves[2 * number], halves[2 * number + 1]);
        });
    vector.replaceAllUsesWith(
        vector::BitCastOp::create(
            builder, vector.getType(),
            vector::FromElementsOp::create(builder, type, words))
            .getResult());
  }

  /// One instruction for either half of a word.
  Value widen(Place place, Type half) {
    Value word = place.word;
    if (half.isF16())
      return arith::ExtFOp::create(builder, builder.getF32Type(),
                                   unpack(place, half));
    if (!place.isHigh)
      word = arith::ShLIOp::create(builder, word, constant(16));
    else if (!place.isAlone)
      word = arith::AndIOp::create(builder, word, constant(0xFFFF0000));
    return arith::BitcastOp::create(builder, builder.getF32Type(), word);
  }

  void widenFromWord(Value wide) {
    Type half = builder.getBF16Type();
    if (Place place = places.lookup(findHalf(wide, half)); place.word)
      widenings.emplace_back(wide, widen(place, half));
  }

  /// A tree of maxima or minima is exact in any order, so whole words can meet
  /// first.
  void compareWords(Operation *root, Type half) {
    auto isInner = [&](Operation *op) {
      return op && op->getName() == root->getName() && op->hasOneUse() &&
             op->user_begin()->getName() == root->getName() &&
             op->user_begin()->getBlock() == op->getBlock();
    };
    if (isInner(root))
      return;
    SmallVector<Value> pending(root->getOperands()), others;
    llvm::MapVector<Value, std::array<Value, 2>> words;
    while (!pending.empty()) {
      Value value = pending.pop_back_val();
      if (isInner(value.getDefiningOp()))
        llvm::append_range(pending, value.getDefiningOp()->getOperands());
      else if (Place place = places.lookup(findHalf(value, half)); place.word)
        words[place.word][place.isHigh] = value;
      else
        others.push_back(value);
    }
    SmallVector<Value> whole;
    for (auto [word, halves] : words)
      if (halves[0] && halves[1])
        whole.push_back(word);
      else
        others.push_back(halves[0] ? halves[0] : halves[1]);
    if (whole.size() < 2)
      return;
    Value word = whole.pop_back_val();
    for (Value other : whole)
      word = run(spellExtreme(root, half), {word, other});
    others.push_back(widen({word, true}, half));
    Value result = widen({word, false}, half);
    for (Value other : others) {
      Operation *copy = builder.clone(*root);
      copy->setOperands({result, other});
      result = copy->getResult(0);
    }
    root->getResult(0).replaceAllUsesWith(result);
  }

  ImplicitLocOpBuilder builder;
  llvm::MapVector<Value, Place> places;
  DenseMap<std::pair<Value, Block *>, SmallVector<Value>> vectors;
  SmallVector<std::pair<Value, Value>> widenings;
};

struct GpuPairHalves : impl::GpuPairHalvesPassBase<GpuPairHalves> {
  void runOnOperation() override {
    for (auto device : getOperation().getOps<mlir::gpu::GPUModuleOp>()) {
      Pairer pairer(device);
      device.walk([&](Operation *op) { pairer.visit(op); });
      pairer.replaceOldValues();
      IRRewriter rewriter(&getContext());
      (void)runRegionDCE(rewriter, device->getRegions());
    }
  }
};

} // namespace
} // namespace pw
