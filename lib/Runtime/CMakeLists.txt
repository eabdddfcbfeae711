# What compiled libraries carry. It needs the C library alone: no LLVM, and nothing of libstdc++ but headers.
set(shipped BadIndex.cpp Call.cpp Cuda.cpp CudaDriver.cpp CudaProducts.cpp Error.cpp Interrupt.cpp Library.cpp
  Machine.cpp Matmul.cpp Memory.cpp Threads.cpp)
# Inside a product, FMA is allowed.
set_source_files_properties(Matmul.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)

add_library(PwRuntime STATIC ${shipped})
target_link_libraries(PwRuntime PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

# The copy inside pw-compile.
add_library(PwShippedRuntime STATIC ${shipped})
set_target_properties(PwShippedRuntime PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(PwShippedRuntime PRIVATE
  -O2 -g0 -fno-sanitize=all -fno-rtti -fvisibility=hidden -ffunction-sections -fdata-sections)

# UBSan would read before the start of generated code, where nothing may be mapped.
target_compile_options(PwRuntime PRIVATE -fno-sanitize=function)
