pw_library(PwPipelines CpuTarget.cpp Pipelines.cpp Registration.cpp
  USES PwAutodiff PwCPU PwFusion PwMath PwPwToLinalg PwTransforms)
