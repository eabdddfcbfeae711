function(pw_tool name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE PwDriver)
  add_dependencies(${name} pw-generated)
endfunction()

pw_tool(pw-opt pw-opt.cpp)
pw_tool(pw-run pw-run.cpp)
