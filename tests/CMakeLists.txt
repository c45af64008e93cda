# Tests are found by their file names. Each is labelled with the directories that it lies in, so
# `ctest -L semantics` and `ctest -L traps` both work. NAME.long.bats also has the label `long`.

find_path(CMOCKA_INCLUDE_DIR cmocka.h)
find_library(CMOCKA_LIBRARY cmocka)
find_program(BATS bats)
if(NOT (CMOCKA_INCLUDE_DIR AND CMOCKA_LIBRARY AND BATS))
  message(FATAL_ERROR "The tests need cmocka and bats; `scripts/deps test` installs or names them.")
endif()

# What the library's wrappers decide, so that it can be tested without preloading anything.
file(GLOB client_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/client/*.c)
add_library(client STATIC ${client_sources})
target_link_libraries(client PUBLIC core)
hither_sanitize(client)

# unit/NAME_test.c: a cmocka program, linked to the core. client_NAME_test also gets the client.
file(GLOB unit_sources CONFIGURE_DEPENDS unit/*_test.c)
foreach(source IN LISTS unit_sources)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY unit)
  target_compile_definitions(${name} PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
  target_include_directories(${name} SYSTEM PRIVATE ${CMOCKA_INCLUDE_DIR})
  if(name MATCHES "^client_")
    target_link_libraries(${name} PRIVATE client)
  endif()
  target_link_libraries(${name} PRIVATE core ${CMOCKA_LIBRARY})
  hither_sanitize(${name})
  add_test(NAME unit/${name} COMMAND ${name})
  set_tests_properties(unit/${name} PROPERTIES LABELS unit TIMEOUT 600)
endforeach()

include_directories(support)

add_executable(small_index support/small_index.c)
target_link_libraries(small_index PRIVATE core)
hither_sanitize(small_index)

# support/programs/NAME.c or .cc: a job for the bats tests to run. NAME_static is linked statically.
include(CheckCSourceCompiles)
set(CMAKE_REQUIRED_LINK_OPTIONS -static)
if(NOT HAVE_STATIC_LIBC)
  unset(HAVE_STATIC_LIBC CACHE) # it may have been installed since
endif()
check_c_source_compiles("int main(void) { return 0; }" HAVE_STATIC_LIBC)
unset(CMAKE_REQUIRED_LINK_OPTIONS)

file(GLOB program_sources CONFIGURE_DEPENDS support/programs/*.c support/programs/*.cc)
if(NOT HAVE_STATIC_LIBC)
  list(FILTER program_sources EXCLUDE REGEX "_static\\.cc?$")
endif()
foreach(source IN LISTS program_sources)
  get_filename_component(name ${source} NAME_WE)
  set(target program_${name})
  add_executable(${target} ${source})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY programs CXX_STANDARD 14)
  target_link_libraries(${target} PRIVATE Threads::Threads)
  if(name MATCHES "_static$")
    target_link_options(${target} PRIVATE -static)
  else()
    hither_sanitize(${target})
  endif()
endforeach()

# NAME.bats: black-box tests of the built command. The suites with the longest files start first, so
# that none of those is left to run alone at the end.
set(slowest_last faults differential probe output why nodes cluster nfs install long)
file(GLOB_RECURSE bats_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.bats)
list(FILTER bats_files EXCLUDE REGEX "^system/nfs/inside/") # those run in a virtual machine
foreach(file IN LISTS bats_files)
  string(REGEX REPLACE "\\.bats$" "" name ${file})
  get_filename_component(dir ${file} DIRECTORY)
  string(REPLACE "/" ";" labels ${dir})
  if(name MATCHES "\\.long$")
    list(APPEND labels long)
  endif()
  list(GET labels -1 suite)
  list(FIND slowest_last ${suite} rank)
  math(EXPR cost "${rank} + 2")
  add_test(NAME ${name} COMMAND ${BATS} --tap ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  set_tests_properties(${name} PROPERTIES
    LABELS "${labels}" COST ${cost} TIMEOUT 600 ENVIRONMENT BUILD_DIR=${PROJECT_BINARY_DIR})
  # The first two have make targets of their own, and the last runs under software emulation.
  if(suite MATCHES "^(long|install|nfs)$")
    set_tests_properties(${name} PROPERTIES TIMEOUT 3600)
  endif()
endforeach()
# The manual's examples require the scratch disk to answer like a local one, which a disk that other
# suites are saturating does not.
set_tests_properties(system/examples/examples.long PROPERTIES RUN_SERIAL TRUE)

# The suites that build programs of their own.
foreach(dir faults semantics/differential semantics/freshness semantics/loader semantics/lookahead
    semantics/traps support/netfs system/portability)
  add_subdirectory(${dir})
endforeach()
