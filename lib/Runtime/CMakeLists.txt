# Nothing here may use LLVM: compiled programs ship with it.
add_library(PwRuntime STATIC Buffer.cpp Function.cpp Matmul.cpp Tensor.cpp Threads.cpp)
target_link_libraries(PwRuntime PUBLIC Threads::Threads)
# Inside a product, FMA is allowed.
set_source_files_properties(Matmul.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
