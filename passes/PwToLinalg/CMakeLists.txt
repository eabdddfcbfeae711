pw_passes(PwToLinalg Converter.cpp Indexing.cpp Products.cpp PwToLinalg.cpp ScalarMeaning.cpp SizeSolver.cpp TensorBuilder.cpp
  USES PwDialect PwKernelDialect)
