pw_passes(Loops
  Moves.cpp
  SplitLoops.cpp
  Totals.cpp
  USES PwAutodiff)
