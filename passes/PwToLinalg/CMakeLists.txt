pw_passes(PwToLinalg Converter.cpp Indexing.cpp LoopSizes.cpp Loops.cpp Products.cpp PwToLinalg.cpp ScalarMeaning.cpp SizeSolver.cpp TensorBuilder.cpp
  USES PwDialect PwTransforms PwTarget)
