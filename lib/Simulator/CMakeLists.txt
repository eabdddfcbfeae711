pw_library(PwSimulator Block.cpp Device.cpp Instrument.cpp Memory.cpp USES PwRuntime)
