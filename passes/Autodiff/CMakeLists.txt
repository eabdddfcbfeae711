pw_passes(Autodiff Activity.cpp Autodiff.cpp Forward.cpp Masked.cpp MinCut.cpp Reverse.cpp
  ShapeClasses.cpp SliceTerms.cpp Split.cpp USES PwTransforms)
