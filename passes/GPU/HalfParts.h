// An f32 product on the tensor cores, as six products of bf16.
//
// An f32 is the exact sum of three bf16, its *parts*: x = x₀ + x₁ + x₂, each at
// most 2⁻⁷ of the one before. Of the nine products of the parts of a and b,
// three are below 2⁻²³ of a·b and are left out. The others take three calls,
// since the parts lie side by side along the terms:
//
//   [a₂ a₁ a₀]·[b₀ b₁ b₂]  +  [a₁ a₀]·[b₀ b₁]  +  a₀·b₀
//
// That fails at the ends of the range: the parts of an infinity are NaN, and
// those of a tiny value underflow. So the kernel that splits an operand also
// finds its extremes. From those, a last kernel knows which results may be
// wrong, and computes them again from the f32 operands. As a rule there are
// none, and it reads nothing else.

#ifndef PW_PASSES_GPU_HALFPARTS_H
#define PW_PASSES_GPU_HALFPARTS_H

#include "passes/GPU/LibraryProduct.h"

namespace pw::gpu {

/// Whether that is plainly quicker than a product in f32.
bool gainsFromHalfParts(const Matrices &lhs, const Matrices &rhs,
                        const TimeModel &costs);

/// The result has the rows and columns of `padded`, and must not be added to.
void multiplyHalfParts(LibraryWriter &writer, const Matrices &lhs,
                       const Matrices &rhs,
                       const std::array<kernel::Shape, 2> &padded,
                       const Destination &to);

} // namespace pw::gpu

#endif // PW_PASSES_GPU_HALFPARTS_H
