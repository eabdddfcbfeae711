pw_library(PwReference Array.cpp Indexing.cpp Interpreter.cpp Philox.cpp Pointwise.cpp Softmax.cpp Special.cpp Structural.cpp USES PwDialect PwIO)
