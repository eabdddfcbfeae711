pw_passes(PwToLinalg Converter.cpp Products.cpp PwToLinalg.cpp ScalarMeaning.cpp SizeSolver.cpp TensorBuilder.cpp
  USES PwDialect PwKernelDialect)
