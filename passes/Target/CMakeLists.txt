pw_library(PwTarget CostModel.cpp USES PwKernelDialect)
