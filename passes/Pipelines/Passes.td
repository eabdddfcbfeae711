include "mlir/Pass/PassBase.td"

def DescribeTargetPass : Pass<"pw-describe-target", "::mlir::ModuleOp"> {
  let summary = "Writes every fact of the target on the module, and keeps those that are there";
  let description = [{
    With `name=h100`,
    ```mlir
    module attributes {pw.target = {block_bytes = 65536}} {
    ```
    becomes
    ```mlir
    module attributes {pw.target = {block_bytes = 65536, device_bytes = 52428800, …, name = "h100", …}} {
    ```
    A module may name another machine of the same kind, whose facts then apply.
  }];
  let dependentDialects = ["::pw::PwDialect"];
  let options = [
    Option<"machineName", "name", "std::string", [{"native"}],
           "native, a processor such as znver4, or a GPU such as h100">
  ];
}
