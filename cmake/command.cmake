# The `hither` command, and the core that it shares with the unit tests.

set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_path(INIH_INCLUDE_DIR ini.h)
find_library(INIH_LIBRARY inih)
find_path(XXHASH_INCLUDE_DIR xxhash.h)
find_library(XXHASH_LIBRARY xxhash)
if(NOT (INIH_INCLUDE_DIR AND INIH_LIBRARY AND XXHASH_INCLUDE_DIR AND XXHASH_LIBRARY))
  message(FATAL_ERROR "hither needs inih and xxHash; `scripts/deps build` installs or names them.")
endif()

set(core_patterns base board node cache job fetch view cli)
list(TRANSFORM core_patterns REPLACE ".+" "src/\\0/*.c")
file(GLOB core_sources CONFIGURE_DEPENDS ${core_patterns})
set(main_source ${PROJECT_SOURCE_DIR}/src/cli/main.c)
list(REMOVE_ITEM core_sources ${main_source})

add_library(core STATIC ${core_sources})
target_include_directories(core SYSTEM PUBLIC ${INIH_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
target_link_libraries(core PUBLIC
  ${INIH_LIBRARY} ${XXHASH_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS} m)
hither_sanitize(core)

# Adds `target`, which builds `tree`/bin/hither. That finds its library in `tree`/lib.
function(hither_add_command target tree library)
  add_executable(${target} ${main_source})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME hither RUNTIME_OUTPUT_DIRECTORY ${tree}/bin)
  target_link_libraries(${target} PRIVATE core)
  add_dependencies(${target} ${library})
  hither_sanitize(${target})
endfunction()

hither_add_command(hither ${PROJECT_BINARY_DIR} preload)
if(HITHER_SANITIZE)
  hither_add_command(hither_instrumented ${PROJECT_BINARY_DIR}/instrumented preload_instrumented)
endif()
