pw_library(PwPipelines CpuTarget.cpp Pipelines.cpp Registration.cpp
  USES PwAutodiff PwCPU PwFusion PwGPU PwMath PwPwToLinalg PwTransforms)

if(PW_HOST_ONLY)
  set_source_files_properties(CpuTarget.cpp PROPERTIES COMPILE_DEFINITIONS PW_HOST_ONLY)
endif()
