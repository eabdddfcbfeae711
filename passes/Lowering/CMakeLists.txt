pw_library(PwLowering Notes.cpp Partials.cpp RuntimeCalls.cpp ToLLVM.cpp USES PwKernelDialect)
