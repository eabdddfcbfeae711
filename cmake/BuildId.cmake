# Writes BuildId.cpp, with VERSION and a hash of the files in SOURCES.
foreach(source IN LISTS SOURCES)
  file(SHA256 ${source} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 hash "${hashes}")
string(SUBSTRING ${hash} 0 16 hash)
file(WRITE BuildId.cpp "namespace pw {\nconst char *getBuildId() { return \"${VERSION}+${hash}\"; }\n}\n")
