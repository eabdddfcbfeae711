pw_passes(Autodiff
  Activity.cpp
  Autodiff.cpp
  Batching.cpp
  CustomRules.cpp
  Deriver.cpp
  Forward.cpp
  Jacobian.cpp
  Masked.cpp
  MinCut.cpp
  Overlap.cpp
  Reverse.cpp
  ShapeClasses.cpp
  SliceTerms.cpp
  Split.cpp
  USES PwTransforms)
