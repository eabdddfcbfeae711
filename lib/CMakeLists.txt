add_subdirectory(Runtime)
add_subdirectory(IO)
add_subdirectory(Reference)
add_subdirectory(Driver)
