pw_library(PwTarget CostModel.cpp GpuTime.cpp ScatterCost.cpp USES PwKernelDialect)
