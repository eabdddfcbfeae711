pw_library(PwReference Array.cpp Interpreter.cpp Philox.cpp Pointwise.cpp Structural.cpp USES PwDialect PwIO)
