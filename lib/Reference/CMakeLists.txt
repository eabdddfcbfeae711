pw_library(PwReference Array.cpp History.cpp Indexing.cpp Interpreter.cpp Philox.cpp Pointwise.cpp Softmax.cpp Special.cpp Structural.cpp
  USES PwDialect PwIO)
