pw_library(PwTarget CostModel.cpp GpuTime.cpp USES PwKernelDialect)
