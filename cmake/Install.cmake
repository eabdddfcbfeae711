# What `cmake --install` and CPack deliver. The Python package is a component of its own, for wheels.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME pw)
set(config ${CMAKE_INSTALL_LIBDIR}/cmake/pw)

install(TARGETS pw-opt pw-run pw-compile pw-lsp-server)
install(TARGETS pw-plugin DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(TARGETS pw EXPORT pw-targets)
install(EXPORT pw-targets NAMESPACE pw:: DESTINATION ${config})
install(DIRECTORY include/pw TYPE INCLUDE)
install(FILES README.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN lit.cfg.py EXCLUDE)

# A folder of its own, so that it neither needs nor replaces a distribution's DLPack.
find_path(PW_DLPACK dlpack/dlpack.h REQUIRED)
install(FILES ${PW_DLPACK}/dlpack/dlpack.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/pw/dlpack)

# The dialects and passes, for other MLIR projects.
set(compiler PwDialect PwKernelDialect PwAutodiff PwCPU PwBlocks PwChains PwFusion PwLoops PwGPU PwLowering PwMath PwPipelines PwTarget
  PwPwToLinalg PwTransforms PwUpstream)
set(headers ${CMAKE_INSTALL_INCLUDEDIR}/pw/compiler)
install(TARGETS ${compiler} EXPORT pw-compiler-targets INCLUDES DESTINATION ${headers})
install(EXPORT pw-compiler-targets NAMESPACE pw:: DESTINATION ${config})
install(DIRECTORY dialects passes ${PROJECT_BINARY_DIR}/dialects ${PROJECT_BINARY_DIR}/passes DESTINATION ${headers}
  FILES_MATCHING PATTERN *.h PATTERN *.td PATTERN *.h.inc PATTERN CMakeFiles EXCLUDE)

configure_package_config_file(cmake/pwConfig.cmake.in pwConfig.cmake INSTALL_DESTINATION ${config}
  PATH_VARS CMAKE_INSTALL_BINDIR)
write_basic_package_version_file(pwConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
file(RELATIVE_PATH PW_UP_TO_PREFIX /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
configure_file(cmake/pw.pc.in pw.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/pwConfig.cmake ${PROJECT_BINARY_DIR}/pwConfigVersion.cmake DESTINATION ${config})
install(FILES ${PROJECT_BINARY_DIR}/pw.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} pw pw /)
set(CPACK_PACKAGE_CONTACT "The pw project")
set(CPACK_PACKAGE_DESCRIPTION "pw differentiates, fuses and compiles pointwise tensor programs for CPUs and GPUs.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc | c-compiler")
include(CPack)
