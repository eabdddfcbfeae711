find_library(PW_MPFR mpfr REQUIRED)
add_executable(pw-accuracy Accuracy/pw-accuracy.cpp)
target_link_libraries(pw-accuracy PRIVATE PwDriver ${PW_MPFR})
add_dependencies(pw-accuracy pw-generated)
