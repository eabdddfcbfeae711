pw_passes(PwToLinalg Converter.cpp PwToLinalg.cpp ScalarMeaning.cpp SizeSolver.cpp USES PwDialect PwKernelDialect)
