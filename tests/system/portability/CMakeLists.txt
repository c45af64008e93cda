# The tests build reader.c again for other systems. This one gives the results to expect.
add_executable(portability_reader reader.c)
set_target_properties(portability_reader PROPERTIES OUTPUT_NAME reader)
target_link_libraries(portability_reader PRIVATE Threads::Threads)

# The tests build these themselves. They are listed for the compilers' warnings and the linter.
add_library(interposition OBJECT interposer.c own_debug.c remover.c)
