pw_passes(Math
  Builder.cpp
  Compound.cpp
  ErrorFunctions.cpp
  ExpandMath.cpp
  Exponentials.cpp
  HalfFloats.cpp
  HugeAngles.cpp
  Logarithms.cpp
  Power.cpp
  Random.cpp
  Rounding.cpp
  SimplifyScalars.cpp
  Trigonometry.cpp
  USES PwKernelDialect)
