// Ops that run a function many times, or one of two.

#ifndef PW_DIALECTS_PW_LOOPOPS_TD
#define PW_DIALECTS_PW_LOOPOPS_TD

include "dialects/pw/Base.td"
include "mlir/IR/SymbolInterfaces.td"

//===----------------------------------------------------------------------===//
// Loops and branches
//===----------------------------------------------------------------------===//

class Pw_ControlOp<string mnemonic, string doc, list<Trait> traits = []>
    : Op<Pw_Dialect, mnemonic, traits # [Pure, Pw_Costly, DeclareOpInterfaceMethods<Pw_Control>,
                                         DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = doc;
  let results = (outs Variadic<Pw_Tensor>:$outputs);
}

class Pw_ScanningOp<string mnemonic, string doc, Trait loop>
    : Pw_ControlOp<mnemonic, doc, [AttrSizedOperandSegments, loop]> {
  let arguments = (ins Variadic<Pw_Tensor>:$carries, Variadic<Pw_Tensor>:$inputs, Variadic<Pw_Tensor>:$shared,
                       Optional<Index>:$steps, FlatSymbolRefAttr:$callee, UnitAttr:$reverse, UnitAttr:$whole_tape);
  let assemblyFormat = [{
    $callee `(` $carries `)` (`over` `(` $inputs^ `)`)? (`with` `(` $shared^ `)`)? (`steps` $steps^)?
    (`reverse` $reverse^)? (`whole_tape` $whole_tape^)? attr-dict `:` functional-type(operands, results)
  }];
}

def Pw_ScanOp : Pw_ScanningOp<"scan", "Runs a function once for each step, and hands its results on", Pw_Loop> {
  let description = [{
    The callee takes the carries, one slice of each tensor in `over`, and the
    tensors in `with`. It gives the next carries, which keep their types and
    shapes, and then its outputs. The op gives the last carries, and then each
    output of all steps along a new first axis.

    The first axis of each tensor in `over` is the steps; without any, `steps`
    gives their number. With `reverse` the last step comes first, and outputs
    keep their places. With `whole_tape` a gradient keeps what it needs of every
    step, however much memory that takes.
    ```mlir
    %last, %ys = pw.scan @step(%start) over(%xs) with(%w)
        : (tensor<8xf32>, tensor<?x8xf32>, tensor<f32>) -> (tensor<8xf32>, tensor<?xf32>)
    ```
  }];
}

def Pw_PartialScanOp : Pw_ScanningOp<"partial_scan", "A scan that runs only its first steps, as many as a scalar says",
    DeclareOpInterfaceMethods<Pw_Loop, ["getCount"]>> {
  let description = [{
    The last tensor in `with` is a `tensor<i64>`, the count. Only the steps at
    positions below it run, and the outputs of the others are 0. Reverse mode
    writes it for a `pw.while`, so that the gradient costs the steps taken.
    ```mlir
    %last = pw.partial_scan @step(%start) with(%w, %count) steps %bound
        : (tensor<8xf32>, tensor<f32>, tensor<i64>, index) -> tensor<8xf32>
    ```
  }];
}

def Pw_WhileOp : Pw_ControlOp<"while", "Runs a function for as long as its first carry is true",
    [AttrSizedOperandSegments, Pw_Loop]> {
  let description = [{
    The first carry is a `tensor<i1>`, which is tested before each step. The
    callee takes the carries and the tensors in `with`, and gives the next
    carries. The op gives the last ones. With `steps`, the call fails if the
    loop needs more than that many. Reverse mode needs such a bound.
    ```mlir
    %no, %root = pw.while @newton(%yes, %guess) with(%a)
        : (tensor<i1>, tensor<f64>, tensor<f64>) -> (tensor<i1>, tensor<f64>)
    ```
  }];
  let arguments = (ins Variadic<Pw_Tensor>:$carries, Variadic<Pw_Tensor>:$shared, Optional<Index>:$steps,
                       FlatSymbolRefAttr:$callee);
  let assemblyFormat = [{
    $callee `(` $carries `)` (`with` `(` $shared^ `)`)? (`steps` $steps^)? attr-dict
    `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    ::mlir::OperandRange getInputs() { return getCarries().take_front(0); }
    bool getReverse() { return false; }
    bool getWholeTape() { return false; }
  }];
}

def Pw_CondOp : Pw_ControlOp<"cond", "Runs the first function if a scalar is true, and else the second"> {
  let description = [{
    Both take the operands, and give results of the same types and shapes.
    ```mlir
    %y = pw.cond %positive, @root, @square(%x) : (tensor<i1>, tensor<8xf32>) -> tensor<8xf32>
    ```
  }];
  let arguments = (ins 0DTensorOf<[I1]>:$condition, Variadic<Pw_Tensor>:$shared,
                       FlatSymbolRefAttr:$if_true, FlatSymbolRefAttr:$if_false);
  let assemblyFormat = [{
    $condition `,` $if_true `,` $if_false `(` $shared `)` attr-dict `:` functional-type(operands, results)
  }];
}

#endif // PW_DIALECTS_PW_LOOPOPS_TD
