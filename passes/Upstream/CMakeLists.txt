pw_passes(Upstream
  FromUpstream.cpp
  ImportControl.cpp
  ImportElementwise.cpp
  ImportLinalg.cpp
  ImportTensors.cpp
  Importer.cpp
  ToUpstream.cpp
  USES PwTransforms)
