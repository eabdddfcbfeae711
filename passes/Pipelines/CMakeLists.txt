pw_passes(Pipelines CpuTarget.cpp DescribeTarget.cpp Pipelines.cpp Registration.cpp
  USES PwAutodiff PwBlocks PwChains PwCPU PwFusion PwGPU PwLoops PwMath PwPwToLinalg PwTransforms)

if(PW_HOST_ONLY)
  set_source_files_properties(CpuTarget.cpp PROPERTIES COMPILE_DEFINITIONS PW_HOST_ONLY)
endif()
