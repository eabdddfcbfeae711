#include "passes/GPU/SharedTable.h"

#include "passes/GPU/ThreadBlock.h"
#include "passes/GPU/ThreadCode.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {
namespace {

constexpr int64_t vectorBits = 128;

Type getBitsType(Type type) {
  return IntegerType::get(type.getContext(), type.getIntOrFloatBitWidth());
}

Value toWord(ImplicitLocOpBuilder &builder, Value value, Type word) {
  if (value.getType().isIndex())
    return arith::IndexCastOp::create(builder, word, value);
  value = builder.createOrFold<arith::BitcastOp>(getBitsType(value.getType()),
                                                 value);
  return value.getType() == word ? value
                                 : arith::ExtUIOp::create(builder, word, value);
}

Value fromWord(ImplicitLocOpBuilder &builder, Value word, Type type) {
  if (type.isIndex())
    return arith::IndexCastOp::create(builder, type, word);
  if (word.getType() != getBitsType(type))
    word = arith::TruncIOp::create(builder, getBitsType(type), word);
  return builder.createOrFold<arith::BitcastOp>(type, word);
}

} // namespace

int64_t countWords(Value value) {
  Type type = value.getType();
  return type.isIndex() || type.getIntOrFloatBitWidth() > 32 ? 2 : 1;
}

SharedTable::SharedTable(ArrayRef<Value> columns) : columns(columns) {
  for (auto [column, value] : llvm::enumerate(columns)) {
    Array &array = arrays[countWords(value) - 1];
    places.push_back(std::ssize(array.columns));
    array.columns.push_back(column);
  }
  for (Array &array : arrays) {
    if (array.columns.empty())
      continue;
    array.lanes = std::min<int64_t>(vectorBits / array.bits,
                                    llvm::bit_ceil(array.columns.size()));
    // Rows of an odd number of vectors start in different banks.
    array.stride =
        array.lanes *
        (llvm::divideCeilSigned(std::ssize(array.columns), array.lanes) | 1);
  }
}

int64_t SharedTable::getRowBytes() const {
  return 4 * arrays[0].stride + 8 * arrays[1].stride;
}

void SharedTable::allocate(Operation *launch, int64_t rows) {
  for (Array &array : arrays)
    if (array.stride)
      array.memory = addSharedArray(
          launch, IntegerType::get(launch->getContext(), array.bits),
          rows * array.stride, vectorBits / 8);
}

void SharedTable::write(ImplicitLocOpBuilder &builder, Size row,
                        const IRMapping &values) const {
  Sizes at(builder, builder.getLoc());
  for (const Array &array : arrays) {
    Type word = builder.getIntegerType(array.bits);
    for (int64_t first = 0; first < std::ssize(array.columns);
         first += array.lanes) {
      SmallVector<Value> lanes;
      for (size_t column :
           ArrayRef(array.columns).drop_front(first).take_front(array.lanes))
        lanes.push_back(toWord(builder, values.lookup(columns[column]), word));
      lanes.resize(array.lanes, Value(lanes.front()));
      Value place = at.value(at.add(at.multiply(row, at.constant(array.stride)),
                                    at.constant(first)));
      storePacked(builder, pack(builder, lanes), array.memory, place);
    }
  }
}

void SharedTable::read(ImplicitLocOpBuilder &builder, Size row, size_t column,
                       MutableArrayRef<Value> values) const {
  Sizes at(builder, builder.getLoc());
  const Array &array = arrays[countWords(columns[column]) - 1];
  int64_t first = places[column] / array.lanes * array.lanes;
  Value place = at.value(
      at.add(at.multiply(row, at.constant(array.stride)), at.constant(first)));
  Values words =
      unpack(builder, loadPacked(builder, array.memory, place, array.lanes));
  for (auto [word, neighbour] :
       llvm::zip(words, ArrayRef(array.columns).drop_front(first)))
    values[neighbour] = fromWord(builder, word, columns[neighbour].getType());
}

} // namespace pw::gpu
