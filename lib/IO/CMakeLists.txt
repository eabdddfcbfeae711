add_library(PwIO STATIC Compare.cpp Elements.cpp Files.cpp Literal.cpp Npy.cpp Print.cpp)
target_link_libraries(PwIO PUBLIC PwRuntime LLVM)
