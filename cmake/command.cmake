# The `hither` command, and the core that it shares with the unit tests.

set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)

# Links the core to a library that `scripts/deps build` provides.
function(hither_use name header)
  find_path(${name}_INCLUDE_DIR ${header})
  find_library(${name}_LIBRARY ${name})
  if(NOT (${name}_INCLUDE_DIR AND ${name}_LIBRARY))
    message(FATAL_ERROR "hither needs lib${name}; `scripts/deps build` installs or names it.")
  endif()
  target_include_directories(core SYSTEM PUBLIC ${${name}_INCLUDE_DIR})
  target_link_libraries(core PUBLIC ${${name}_LIBRARY})
endfunction()

set(core_patterns base board node cache job fetch stage ship measure explain cluster view cli)
list(TRANSFORM core_patterns REPLACE ".+" "src/\\0/*.c")
file(GLOB core_sources CONFIGURE_DEPENDS ${core_patterns})
set(main_source ${PROJECT_SOURCE_DIR}/src/cli/main.c)
list(REMOVE_ITEM core_sources ${main_source})

add_library(core STATIC ${core_sources})
hither_use(inih ini.h)
hither_use(xxhash xxhash.h)
hither_use(jansson jansson.h)
hither_use(z zlib.h)
find_path(archive_INCLUDE_DIR archive.h) # the library is loaded when it is needed
if(NOT archive_INCLUDE_DIR)
  message(FATAL_ERROR "hither needs libarchive; `scripts/deps build` installs or names it.")
endif()
target_include_directories(core SYSTEM PUBLIC ${archive_INCLUDE_DIR})
target_link_libraries(core PUBLIC Threads::Threads ${CMAKE_DL_LIBS} m)
hither_sanitize(core)

# Adds `target`, which builds `tree`/bin/hither. That finds its library in `tree`/lib.
function(hither_add_command target tree library)
  add_executable(${target} ${main_source})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME hither RUNTIME_OUTPUT_DIRECTORY ${tree}/bin)
  target_link_libraries(${target} PRIVATE core)
  add_dependencies(${target} ${library} meter)
  hither_sanitize(${target})
endfunction()

hither_add_command(hither ${PROJECT_BINARY_DIR} preload)
if(HITHER_SANITIZE)
  hither_add_command(hither_instrumented ${PROJECT_BINARY_DIR}/instrumented preload_instrumented)
endif()

# The probe's kernel must be as fast in any build, and ISO C mode turns fused multiply-add off.
set_source_files_properties(src/measure/matrix.c PROPERTIES
  COMPILE_OPTIONS "-O2;-ffp-contract=fast;-fno-sanitize=all")
