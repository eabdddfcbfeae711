add_library(PwIO STATIC Compare.cpp Elements.cpp Files.cpp Inputs.cpp Literal.cpp Npy.cpp Npz.cpp Print.cpp
  Tensor.cpp Zip.cpp)
target_link_libraries(PwIO PUBLIC PwRuntime PRIVATE ZLIB::ZLIB)
