# The archive, so that a static pw-run needs no more on its machine.
find_library(PW_MINIZIP NAMES libminizip.a minizip REQUIRED)

add_library(PwIO STATIC Compare.cpp Elements.cpp Files.cpp Inputs.cpp Literal.cpp Npy.cpp Npz.cpp Print.cpp
  Tensor.cpp)
target_link_libraries(PwIO PUBLIC PwRuntime PRIVATE ${PW_MINIZIP} ZLIB::ZLIB)
