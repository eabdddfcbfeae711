// The classes of pointwise ops. Besides what ODS reads, a definition holds what
// scripts/generate_ops.py turns into C++, Python and docs/ops.md.

#ifndef PW_DIALECTS_PW_POINTWISEBASE_TD
#define PW_DIALECTS_PW_POINTWISEBASE_TD

include "dialects/pw/Base.td"

// An op that computes each result element from one element of each operand.
class Pw_PointwiseOp<string mnemonic, string doc, dag operands, list<string> rules = [],
                     list<Trait> traits = [Pw_Chain]>
    : Pw_Op<mnemonic, doc, traits # [Pw_Broadcasts, Pw_ShapeRule]> {
  let arguments = operands;

  // For each operand, `seed` times the partial derivative: a C++ formula on
  // Expr, in which the operands, `result` and every op have their own names.
  // Order the factors so that nothing overflows or underflows on the way to a
  // derivative that fits. "0" is for an operand that has none. Without any,
  // PointwiseRules.cpp defines `chain`.
  list<string> derivatives = rules;

  // The name of its Python function. Empty if it has none, or one that is written by hand.
  string python = mnemonic;
  // What that function returns, in the terms of python/pw/_ops/operands.py. By
  // default it promotes the operands to fit their constraint.
  string pythonBody = "";
}

class Pw_UnaryOp<string mnemonic, string doc, string rule, Type type = Pw_Float>
    : Pw_PointwiseOp<mnemonic, doc, (ins type:$x), [rule]>;

// A function that levels off towards an infinity, as a distribution function
// does. Where its slope is 0 it leaves its operand out, so that an infinite bound
// or threshold adds 0 to every derivative. Its rule must use `unlessFlat`.
class Pw_LevellingOp<string mnemonic, string doc, string rule>
    : Pw_PointwiseOp<mnemonic, doc, (ins Pw_Float:$x), [rule], [Pw_Chain, Pw_Omitting]>;

class Pw_BinaryOp<string mnemonic, string doc, list<string> rules = [], Type type = Pw_Number>
    : Pw_PointwiseOp<mnemonic, doc, (ins type:$a, type:$b), rules>;

class Pw_StepOp<string mnemonic, string doc, Type type = Pw_Float>
    : Pw_PointwiseOp<mnemonic, doc, (ins type:$x), [], [Pw_ZeroDerivative]>;

defvar Pw_AboutSlopes = [{
  Autodiff writes these where the textbook formula would lose the tails. Each
  expands from the same steps as its function.
}];

class Pw_Folds { bit hasFolder = 1; }

// What others call the op; "" where they have nothing that means the same.
// `numpy` are ufuncs of `np` or `scipy.special`, and `aten` is PyTorch's
// operator. `onnx` is a formula of ONNX's operators and of pw's ops.
class Pw_Spelt<string numpy, string aten, string onnx> {
  string numpyNames = numpy;
  string atenName = aten;
  string onnxFormula = onnx;
}

#endif // PW_DIALECTS_PW_POINTWISEBASE_TD
