include "mlir/Pass/PassBase.td"

def SplitLoopsPass : Pass<"pw-split-loops", "::mlir::ModuleOp"> {
  let summary = "Takes out of a scan the work that precedes or follows its recurrence";
  let description = [{
    That work then runs for all steps at once, along a new first axis. An op moves
    if that saves more than it costs to store what crosses. An output that is only
    summed over the steps is never stored: it becomes a carry, or one product. With
    `@step(c, x)` as `(c · exp(x), log(c))`,

    ```mlir
    %last, %ys = pw.scan @step(%first) over(%xs) : (!s, !v) -> (!s, !v)
    ```

    becomes, with `@rest(c, e)` as `(c · e, c)`,

    ```mlir
    %es = pw.exp %xs : !v
    %last, %cs = pw.scan @rest(%first) over(%es) : (!s, !v) -> (!s, !v)
    %ys = pw.log %cs : !v
    ```
  }];
  let dependentDialects = ["::pw::PwDialect"];
}
