include "mlir/Pass/PassBase.td"

def AutodiffPass : Pass<"pw-autodiff", "::mlir::ModuleOp"> {
  let summary = "Writes derivative functions in pw";
  let description = [{
    Replaces each `pw.vjp`, `pw.grad`, `pw.jvp`, `pw.jacrev` and `pw.jacfwd` with
    a call of a function that it writes. With `func`, it also writes the pair
    `@NAME_forward` and `@NAME_backward`. With `@f` as `sin`,

    ```mlir
    %y, %dx = pw.vjp @f(%x, %dy) wrt [0] : (!v, !v) -> (!v, !v)
    ```

    becomes

    ```mlir
    func.func private @f_vjp(%x: !v, %dy: !v) -> (!v, !v) {
      %y = pw.sin %x : !v
      %slope = pw.cos %x : !v
      %dx = pw.mul %dy, %slope : !v
      return %y, %dx : !v, !v
    }
    %y, %dx = call @f_vjp(%x, %dy) : (!v, !v) -> (!v, !v)
    ```
  }];
  let dependentDialects = ["::pw::PwDialect"];
  let options = [
    Option<"splitFunction", "func", "std::string", "", "Write the split pair of this function">,
    ListOption<"wrt", "wrt", "int64_t", "The pair's arguments to differentiate; by default every float">,
    Option<"keepArguments", "keep-arguments", "bool", "false",
           "Keep nothing but arguments for the backward, and recompute the rest">,
    Option<"inPlaceCotangents", "inplace-cotangents", "bool", "false",
           "Store gradients in the buffers of cotangents that are sure to have their shape">
  ];
}

def VmapPass : Pass<"pw-vmap", "::mlir::ModuleOp"> {
  let summary = "Writes the functions that take a whole batch";
  let description = [{
    Replaces each `pw.vmap` with a call of a function in which every value that
    depends on a mapped argument has the batch as its first axis. It may run
    before or after `--pw-autodiff`: each writes what it needs of the other's.
    With `@f(x, w)` as `sum(x · exp(w))`,

    ```mlir
    %ys = pw.vmap @f(%xs, %w) over [0] : (tensor<9x3xf32>, tensor<3xf32>) -> tensor<9xf32>
    ```

    becomes a call of

    ```mlir
    func.func private @f_vmap(%xs: tensor<9x3xf32>, %w: tensor<3xf32>) -> tensor<9xf32> {
      %e = pw.exp %w : tensor<3xf32>
      %terms = pw.mul %xs, %e : tensor<9x3xf32>, tensor<3xf32>
      %ys = pw.sum %terms axes [1] : tensor<9x3xf32>
      return %ys : tensor<9xf32>
    }
    ```
  }];
  let dependentDialects = ["::pw::PwDialect"];
}
