include "mlir/Pass/PassBase.td"

def InlinePass : Pass<"pw-inline", "::mlir::ModuleOp"> {
  let summary = "Inlines every call into the public functions, and drops the private ones";
  let description = [{
    Recursion, and a call tree too large to inline, are errors. A call whose
    results nothing uses is dropped. With `@f` as `exp`,

    ```mlir
    %y = call @f(%x) : (tensor<?xf32>) -> tensor<?xf32>
    ```

    becomes

    ```mlir
    %y = pw.exp %x : tensor<?xf32>
    ```
  }];
}

def DecomposePass : Pass<"pw-decompose", "::mlir::func::FuncOp"> {
  let summary = "Replaces the ops that other pw ops define";
  let description = [{
    The named products become `pw.contract`, padding a concat, a triangle a
    select, and the softmax family its steps. A product with a vector takes in
    the transposes of its operands. So

    ```mlir
    %y = pw.mv %a, %x : tensor<4x3xf32>, tensor<3xf32>
    ```

    becomes

    ```mlir
    %y = pw.contract %a, %x subscripts "mk,k->m" : tensor<4x3xf32>, tensor<3xf32>
    ```
  }];
}

def WorkOnTablesPass : Pass<"pw-work-on-tables", "::mlir::func::FuncOp"> {
  let summary = "Moves costly work on gathered values to their table, where that is the shorter";
  let description = [{
    ```mlir
    %x = pw.gather %a, %i : tensor<100xf32>, tensor<50000xi64>
    %y = pw.exp %x : tensor<50000xf32>
    ```

    becomes

    ```mlir
    %e = pw.exp %a : tensor<100xf32>
    %y = pw.gather %e, %i : tensor<100xf32>, tensor<50000xi64>
    ```

    The reverse happens where few elements are picked, such as one from each row, so
    that the table need not be stored.
  }];
}

def UnrollSmallTensorsPass : Pass<"pw-unroll-small-tensors", "::mlir::func::FuncOp"> {
  let summary = "Turns a batch of small vectors and matrices into one value for each of their elements";
  let description = [{
    Slices, concats, transposes, sums and products along short last axes then
    vanish or become pointwise, so the batch fills the lanes and one kernel does
    all the work. Code with none of those that would end a kernel is left alone.

    ```mlir
    %y = pw.contract %m, %x subscripts "bij,bj->bi" : tensor<?x2x2xf32>, tensor<?x2xf32>
    ```

    becomes, with slices of `%m` and `%x` of type `tensor<?xf32>`,

    ```mlir
    %0 = pw.mul %m00, %x0 : tensor<?xf32>
    %y0 = pw.axpy %0, %m01, %x1 : tensor<?xf32>
    %1 = pw.mul %m10, %x0 : tensor<?xf32>
    %y1 = pw.axpy %1, %m11, %x1 : tensor<?xf32>
    %y = pw.concat %y0_column, %y1_column axis -1 : tensor<?x1xf32>
    ```
  }];
  let options = [
    Option<"maxGrowth", "max-growth", "int64_t", "8000",
           "The most ops that connected code may grow by; they take about a second to compile">
  ];
}
