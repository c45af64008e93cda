# The wire between netfs's clients and its servers.

add_executable(delayline delayline.c)
set_target_properties(delayline PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
