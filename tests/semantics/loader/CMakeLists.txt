# The tests build these themselves. They are listed for the compilers' warnings and the linter.
add_library(loader_pieces OBJECT host.c piece.c)
