// Takes derivatives, with their masks, into bodies and out of them.

#include "passes/Autodiff/Control.h"

using namespace mlir;

namespace pw {

Form getForm(const Masked &derivative) {
  if (!derivative.value)
    return Form::Absent;
  if (derivative.gaps)
    return Form::WithGaps;
  if (!derivative.mask)
    return Form::Whole;
  if (!derivative.mask.getRank())
    return Form::WithScalarMask;
  return derivative.isLocal ? Form::WithGaps : Form::WithMask;
}

Form join(Form a, Form b) {
  return a == b ? a : std::max({a, b, Form::WithScalarMask});
}

Masked rebind(const Masked &derivative, Expr at) {
  if (!derivative.value)
    return {};
  Masked own = derivative;
  for (Expr *part : {&own.value, &own.mask, &own.gaps})
    if (*part)
      *part = at.with(*part);
  return own;
}

Masked conform(const Masked &derivative, Form form, Expr like) {
  Masked own = rebind(derivative, like);
  if (form == Form::WithGaps)
    return Masked::withGaps(
        (own.value ? own.cleared() : like.zeros()).retype(like.getType()));
  Expr value = (own.value ? own.value : like.zeros()).retype(like.getType());
  if (form == Form::Whole)
    return {value};
  Type i1 = like.getBuilder().getI1Type();
  Expr mask = own.mask    ? own.mask
              : own.value ? like.construct<OnesOp>({}, i1)
                          : like.construct<ZerosOp>({}, i1);
  if (form == Form::WithMask)
    mask = mask.apply<ExpandOp>(like).retype(like.getType().clone(i1));
  return {value, mask, !own.mask || own.isCleared};
}

Masked MaskedSlots::read(ArrayRef<Value> results, Expr at) const {
  if (!value)
    return {};
  if (hasGaps)
    return Masked::withGaps(at.with(results[*value]));
  return {at.with(results[*value]), mask ? at.with(results[*mask]) : Expr(),
          isCleared, isLocal};
}

Masked MaskedSlots::readStacked(ArrayRef<Value> results, Expr at) const {
  Masked all = read(results, at);
  if (all.mask)
    all.mask = all.mask.insertAxes(llvm::to_vector(
        llvm::seq<int64_t>(1, 1 + all.value.getRank() - all.mask.getRank())));
  return all;
}

MaskedCarry::MaskedCarry(OpenLoop &loop, const Masked &first, Form form,
                         Value like) {
  if (form == Form::Absent)
    return;
  auto add = [&](Value start, std::optional<unsigned> &slot) {
    OpenLoop::Carry carry = loop.addCarry(start);
    slot = carry.slot;
    return loop.inside(carry.current);
  };
  Masked start = conform(first, form, loop.before(like));
  slots.isCleared = true;
  slots.hasGaps = form == Form::WithGaps;
  current.isCleared = true;
  current.value = add(start.cleared(), slots.value);
  if (start.mask)
    current.mask = add(start.mask, slots.mask);
  if (slots.hasGaps)
    current.gaps = current.value;
}

bool MaskedCarry::handOn(OpenLoop &loop, const Masked &next, Form &form) const {
  if (Form taken = std::exchange(form, join(form, getForm(next)));
      taken != form)
    return false;
  if (!slots.value)
    return true;
  Masked handed = conform(next, form, current.value);
  // Cleared here, a carry that always has a derivative never needs it.
  loop.set(*slots.value, handed.cleared());
  if (slots.mask)
    loop.set(*slots.mask, handed.mask);
  return true;
}

Masked addInput(OpenLoop &loop, const Masked &whole) {
  if (!whole.value)
    return {};
  if (whole.gaps)
    return Masked::withGaps(
        loop.addInput(rebind(whole, loop.before(whole.value)).cleared()));
  Masked slice{loop.addInput(whole.value), {}, whole.isCleared, whole.isLocal};
  if (whole.mask) {
    Expr mask = loop.before(whole.mask);
    Shape shape = mask.shape();
    if (mask.getRank() < whole.value.getRank())
      shape.insert(shape.begin(), Size());
    shape.front() = getAsOpFoldResult(loop.steps);
    slice.mask = loop.addInput(mask.expand(shape));
  }
  return slice;
}

MaskedSlots addOutput(OpenLoop &loop, const Masked &given) {
  Masked derivative = given.gaps ? Masked::withGaps(given.cleared()) : given;
  MaskedSlots slots{.isCleared = derivative.isCleared,
                    .isLocal = derivative.isLocal,
                    .hasGaps = static_cast<bool>(derivative.gaps)};
  if (derivative.value)
    slots.value = loop.addOutput(derivative.value);
  if (derivative.mask)
    slots.mask = loop.addOutput(derivative.mask);
  return slots;
}

MaskedSlots addResult(OpenCond &cond, std::array<Masked, 2> derivatives,
                      std::array<Value, 2> likes) {
  MaskedSlots slots;
  Form form = join(getForm(derivatives[0]), getForm(derivatives[1]));
  if (form == Form::Absent)
    return slots;
  slots.isCleared = true;
  slots.hasGaps = form == Form::WithGaps;
  for (auto [branch, derivative, like] :
       llvm::zip(cond.branches, derivatives, likes)) {
    Masked given = conform(derivative, form, branch.inside(like));
    slots.isCleared &= given.isCleared;
    slots.value = branch.addSlot(given.value);
    if (given.mask)
      slots.mask = branch.addSlot(given.mask);
  }
  return slots;
}

} // namespace pw
