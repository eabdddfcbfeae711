# What compiled libraries carry. It needs the C library alone: no LLVM, and nothing of libstdc++ but headers.
set(shipped BadIndex.cpp Call.cpp Cores.cpp Cuda.cpp CudaCall.cpp CudaDriver.cpp CudaLauncher.cpp CudaProducts.cpp
  CudaReplay.cpp Error.cpp Interrupt.cpp Job.cpp Library.cpp Machine.cpp Matmul.cpp Memory.cpp Ordered.cpp Pool.cpp Threads.cpp)
# Inside a product, FMA is allowed.
set_source_files_properties(Matmul.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)

add_library(PwRuntime STATIC ${shipped})
target_link_libraries(PwRuntime PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

# The copies inside pw-compile: machine code for libraries, and bitcode for freestanding objects.
function(pw_ship_runtime name)
  add_library(PwShipped${name} STATIC ${shipped})
  add_library(PwFreestanding${name} STATIC Freestanding.cpp Matmul.cpp)
  foreach(target PwShipped${name} PwFreestanding${name})
    target_compile_options(${target} PRIVATE ${ARGN}
      -O2 -g0 -fno-sanitize=all -fno-rtti -fvisibility=hidden -ffunction-sections -fdata-sections)
  endforeach()
  set_target_properties(PwShipped${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_compile_options(PwFreestanding${name} PRIVATE -emit-llvm -fno-stack-protector
    -fno-asynchronous-unwind-tables -DPW_FREESTANDING)
endfunction()
set_source_files_properties(Freestanding.cpp PROPERTIES COMPILE_OPTIONS "-fno-builtin;-Os")
pw_ship_runtime(Host)

# Those for AArch64 need its C and C++ headers, which Debian has in libstdc++-12-dev-arm64-cross.
if(NOT PW_HOST_ONLY AND NOT CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} --target=aarch64-linux-gnu -std=c++20 -E -I${PROJECT_SOURCE_DIR}
    -I${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR}/Threads.cpp
    RESULT_VARIABLE lacks_headers OUTPUT_QUIET ERROR_QUIET)
  if(lacks_headers)
    message(WARNING "Without the headers for aarch64-linux-gnu, pw-compile will not compile for it")
  else()
    pw_ship_runtime(AArch64 --target=aarch64-linux-gnu)
    set_target_properties(PwFreestandingAArch64 PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endif()
endif()

# UBSan would read before the start of generated code, where nothing may be mapped.
target_compile_options(PwRuntime PRIVATE -fno-sanitize=function)
