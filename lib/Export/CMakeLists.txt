# pw-compile carries the runtimes, so it has no file to find. ccache does not see what a file embeds.
set(folder ${PROJECT_BINARY_DIR}/lib/Runtime)
add_library(PwEmbedded OBJECT Runtimes.cpp)
set_target_properties(PwEmbedded PROPERTIES CXX_COMPILER_LAUNCHER "")
target_compile_options(PwEmbedded PRIVATE --embed-dir=${folder} -Wno-c23-extensions)
target_compile_definitions(PwEmbedded PRIVATE $<$<TARGET_EXISTS:PwShippedAArch64>:PW_SHIPS_AARCH64>)
foreach(runtime PwShippedHost PwFreestandingHost PwShippedAArch64 PwFreestandingAArch64)
  if(TARGET ${runtime})
    add_dependencies(PwEmbedded ${runtime})
    set_property(SOURCE Runtimes.cpp APPEND PROPERTY OBJECT_DEPENDS ${folder}/lib${runtime}.a)
  endif()
endforeach()

pw_library(PwExport Archive.cpp Descriptors.cpp Export.cpp Freestanding.cpp Header.cpp Interface.cpp Link.cpp
  $<TARGET_OBJECTS:PwEmbedded> USES PwDriver)
