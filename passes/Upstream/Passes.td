include "mlir/Pass/PassBase.td"

def FromUpstreamPass : Pass<"pw-from-upstream", "::mlir::ModuleOp"> {
  let summary = "Rewrites arith, math, tensor, linalg and scf on tensors as pw ops";
  let description = [{
    It takes the public functions and all that they reach. A scalar becomes a
    tensor of rank 0, and one in the body of a linalg op a tensor with an axis for
    each loop. An op that cannot be taken is an error at that op.

    ```mlir
    %sums = linalg.reduce ins(%x : tensor<4x3xf32>) outs(%start : tensor<4xf32>) dimensions = [1]
      (%term: f32, %total: f32) {
        %e = math.exp %term : f32
        %next = arith.addf %total, %e : f32
        linalg.yield %next : f32
      }
    ```
    becomes, in effect,
    ```mlir
    %e = pw.exp %x : tensor<4x3xf32>
    %totals = pw.sum %e axes [1] : tensor<4x3xf32>
    %sums = pw.add %start, %totals : tensor<4xf32>
    ```
  }];
  let dependentDialects = ["::pw::PwDialect"];
}

def UseMathDialectPass : Pass<"pw-use-math-dialect"> {
  let summary = "Replaces each kernel.math with the op of the math dialect that has its name, if there is one";
  let description = [{
    ```mlir
    %y = kernel.math exp(%x) : (f32) -> f32
    ```
    becomes
    ```mlir
    %y = math.exp %x : f32
    ```
  }];
  let dependentDialects = ["::mlir::math::MathDialect"];
}

def ToUpstreamPass : Pass<"pw-to-upstream", "::mlir::ModuleOp"> {
  let summary = "Replaces the kernel ops that stand beside linalg with upstream's own";
  let description = [{
    It follows `--pw-to-linalg` and `--pw-expand-math`. Checks become `cf.assert`,
    and scatters, running values and loops become loops of `scf`.

    ```mlir
    kernel.require %fits, "sizes {} and {} differ"(%m, %n)
    %rows = kernel.view %x : tensor<8xf32> to tensor<2x4xf32>
    ```
    becomes
    ```mlir
    cf.assert %fits, "sizes ? and ? differ"
    %rows = tensor.expand_shape %x [[0, 1]] output_shape [2, 4] : tensor<8xf32> into tensor<2x4xf32>
    ```
  }];
  let dependentDialects = [
    "::mlir::cf::ControlFlowDialect", "::mlir::linalg::LinalgDialect", "::mlir::scf::SCFDialect",
    "::mlir::tensor::TensorDialect"
  ];
}
