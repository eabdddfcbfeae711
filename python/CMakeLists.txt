find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# nanobind reports errors as exceptions. None crosses the compiler's own code.
add_compile_options(-fexceptions)
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS
  binding/Arrays.cpp binding/Dispatcher.cpp binding/Executable.cpp binding/Guards.cpp binding/Listing.cpp
  binding/Module.cpp binding/OpenMp.cpp binding/Steps.cpp binding/Xla.cpp)
add_dependencies(_core pw-generated)

# Its LLVM is hidden, so that it lives in one process with those of PyTorch, JAX and Numba.
target_link_libraries(_core PRIVATE PwExport PwStaticMLIR Python::NumPy)
target_link_options(_core PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/binding/exports.map)

# For scripts/wheel: the same objects, linked against an old glibc and a libstdc++ that is built for it.
set(PW_OLD_GLIBC "" CACHE PATH "A conda environment with a sysroot, GCC's libraries and zstd")
if(PW_OLD_GLIBC)
  file(GLOB sysroot ${PW_OLD_GLIBC}/*/sysroot)
  file(GLOB gcc ${PW_OLD_GLIBC}/lib/gcc/*/[0-9]*)
  target_sources(_core PRIVATE binding/OldGlibc.cpp)
  target_link_options(_core PRIVATE --sysroot=${sysroot} --gcc-install-dir=${gcc} -static-libstdc++ -static-libgcc)
  target_link_libraries(_core PRIVATE dl pthread rt)
endif()

# With build/python on Python's path, the package runs from the checkout.
set(package ${CMAKE_CURRENT_BINARY_DIR}/pw)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/pw pw/*.py pw/*/__init__.py)
list(TRANSFORM modules REPLACE "/__init__.py$" "")
file(MAKE_DIRECTORY ${package})
foreach(module IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/pw/${module} ${package}/${module} SYMBOLIC)
endforeach()

install(TARGETS _core DESTINATION pw COMPONENT python EXCLUDE_FROM_ALL)
