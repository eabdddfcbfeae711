include "mlir/Pass/PassBase.td"

// A pass that may write tensor ops of kinds that its input does not have.
class TensorPass<string argument> : Pass<argument, "::mlir::func::FuncOp"> {
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::tensor::TensorDialect", "::pw::kernel::KernelDialect"
  ];
}

def SinkConcatPass : TensorPass<"pw-sink-concat"> {
  let summary = "Applies the ops after a concat to each part, so that it costs no copy";
  let description = [{
    A concat of many parts stays, and so do concats that would cut one op in too
    many places. With `map` for a pointwise `linalg.generic`,

    ```mlir
    %both = tensor.concat dim(1) %a, %b
    %y = map exp(%both)
    ```

    becomes

    ```mlir
    %left = map exp(%a)
    %right = map exp(%b)
    %y = tensor.concat dim(1) %left, %right
    ```
  }];
}

def GuardBordersPass : TensorPass<"pw-guard-borders"> {
  let summary = "Writes a concat with a large interior as a choice among guarded loads";
  let description = [{
    So a step of a stencil is one kernel. With `map` for a pointwise `linalg.generic`,

    ```mlir
    %padded = tensor.concat dim(0) %zero, %x, %zero
    %left = tensor.extract_slice %padded[0] [100] [1]
    ```

    becomes

    ```mlir
    %nearest = map { tensor.extract %x[max(i - 1, 0)] }
    %left = map (%zeros, %nearest) { select(i < 1, zero, nearest) }
    ```
  }];
}

def UpdateInPlacePass : TensorPass<"pw-update-in-place"> {
  let summary = "Writes only the changed slices of a carry, or of an argument that holds a result";
  let description = [{
    It applies where every change on the way from the old tensor to the new one
    is a small part of it. So in a loop that carries `%table`,

    ```mlir
    %rest = tensor.extract_slice %table[1, 0] [999, 4] [1, 1]
    %next = tensor.concat dim(0) %row, %rest
    ```

    becomes

    ```mlir
    %next = kernel.scattered set %row into %table from [%c0, %c0] at() dims [0, 1]
    ```
  }];
}

def SplitAxesPass : TensorPass<"pw-split-axes"> {
  let summary = "Splits loops until the ops on both sides of a reshape have the same axes";
  let description = [{
    Shapes with no common refinement, such as 2x3 and 3x2, stay as they are. With
    `map` for a pointwise `linalg.generic`,

    ```mlir
    %e = map exp(%x) : tensor<32xf32>
    %rows = kernel.view %e : tensor<32xf32> to tensor<4x8xf32>
    %y = map mul(%rows, %scale) : tensor<4x8xf32>
    ```

    becomes

    ```mlir
    %rows = kernel.view %x : tensor<32xf32> to tensor<4x8xf32>
    %e = map exp(%rows) : tensor<4x8xf32>
    %y = map mul(%e, %scale) : tensor<4x8xf32>
    ```
  }];
}

def FusePass : Pass<"pw-fuse", "::mlir::ModuleOp"> {
  let summary = "Groups linalg ops into kernels on buffers";
  let description = [{
    The function then takes a flat buffer for each argument and result, followed
    by the sizes of the arguments, and returns the sizes of the results. Buffers
    hold `i1` as `i8`, and 16-bit floats as `i16`. With `map` and `sum` for forms
    of `linalg.generic`,

    ```mlir
    %e = map exp(%x) : tensor<64x256xf32>
    %y = sum(%e) : tensor<64xf32>
    ```

    becomes

    ```mlir
    kernel.fused [64, 256] {
      %0 = kernel.load %x[0] [256, 1] : memref<?xf32>
      %1 = kernel.math exp(%0) : (f32) -> f32
      %2 = kernel.reduce add %1 over [1] per [0] : f32
      kernel.store %2, %y[0] [1, 0] : memref<?xf32>
    }
    ```
  }];
  let dependentDialects = ["::mlir::memref::MemRefDialect", "::pw::kernel::KernelDialect"];
}

def SimplifyAxesPass : Pass<"pw-simplify-axes", "::mlir::func::FuncOp"> {
  let summary = "Puts each kernel's axes in memory order, and merges contiguous ones";
  let description = [{
    Two axes merge if every access walks them as one, and every reduction treats
    them alike. So

    ```mlir
    kernel.fused [3, 4, 5] {
      %0 = kernel.load %x[0] [20, 5, 1] : memref<?xf32>
      %1 = kernel.load %scale[0] [1, 0, 0] : memref<?xf32>
    ```

    becomes

    ```mlir
    kernel.fused [3, 20] {
      %0 = kernel.load %x[0] [20, 1] : memref<?xf32>
      %1 = kernel.load %scale[0] [1, 0] : memref<?xf32>
    ```
  }];
}
