pw_library(PwTarget CostModel.cpp GpuTime.cpp LoopTime.cpp ScatterCost.cpp USES PwKernelDialect)
