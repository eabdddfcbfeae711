# A folder of passes, which its Passes.td declares.
function(pw_passes folder)
  pw_tablegen(Passes.td "Passes.h.inc -gen-pass-decls -name ${folder}")
  pw_library(Pw${folder} ${ARGN})
endfunction()

add_subdirectory(Transforms)
add_subdirectory(Autodiff)
add_subdirectory(PwToLinalg)
add_subdirectory(Fusion)
add_subdirectory(Math)
add_subdirectory(CPU)
add_subdirectory(GPU)
add_subdirectory(Pipelines)
