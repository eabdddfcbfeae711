# PwMLIR links MLIR and LLVM as the options say. PwStaticMLIR always links them in.

# Distributions build MLIR's archives against the shared libraries, which would register everything twice.
foreach(target IN LISTS MLIR_EXPORTED_TARGETS)
  get_target_property(links ${target} INTERFACE_LINK_LIBRARIES)
  if(links AND NOT target STREQUAL MLIR)
    list(REMOVE_ITEM links LLVM MLIR)
    set_target_properties(${target} PROPERTIES INTERFACE_LINK_LIBRARIES "${links}")
  endif()
endforeach()
if(NOT TARGET zstd::libzstd_shared)
  find_library(PW_ZSTD zstd REQUIRED)
  add_library(zstd::libzstd_shared UNKNOWN IMPORTED)
  set_target_properties(zstd::libzstd_shared PROPERTIES IMPORTED_LOCATION ${PW_ZSTD})
endif()

llvm_map_components_to_libnames(llvm_archives
  AArch64 NVPTX X86 coroutines frontendopenmp linker orcjit passes perfjitevents)
add_library(PwStaticMLIR INTERFACE)
target_link_libraries(PwStaticMLIR INTERFACE
  MLIRArithToLLVM MLIRArithTransforms MLIRBuiltinToLLVMIRTranslation MLIRControlFlowToLLVM MLIRFuncInlinerExtension
  MLIRFuncToLLVM MLIRGPUToLLVMIRTranslation MLIRGPUToNVVMTransforms MLIRGPUTransforms MLIRLLVMToLLVMIRTranslation
  MLIRLinalgDialect MLIRMathToLLVM MLIRMemRefToLLVM MLIRNVVMToLLVMIRTranslation MLIROptLib MLIRSCFToControlFlow
  MLIRUBToLLVM MLIRVectorToLLVM ${llvm_archives})
target_link_options(PwStaticMLIR INTERFACE LINKER:--gc-sections,--as-needed)

add_library(PwMLIR INTERFACE)
if(PW_STATIC_LLVM)
  target_link_libraries(PwMLIR INTERFACE PwStaticMLIR)
  if(NOT PW_SANITIZE)
    target_link_options(PwMLIR INTERFACE -static-libstdc++ -static-libgcc)
  endif()
else()
  target_link_libraries(PwMLIR INTERFACE MLIR LLVM)
endif()
