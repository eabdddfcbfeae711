// Brings pw's dialects and passes into a stock mlir-opt.

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "passes/Pipelines/Pipelines.h"

#include <mutex>

namespace {

/// A user may load it as both kinds of plugin.
void registerPassesOnce() {
  static std::once_flag once;
  std::call_once(once, pw::registerPasses);
}

} // namespace

extern "C" mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "pw", PW_VERSION,
          [](mlir::DialectRegistry *registry) {
            pw::registerDialects(*registry);
            registerPassesOnce();
          }};
}

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "pw", PW_VERSION, registerPassesOnce};
}
