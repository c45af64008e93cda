# The `hither` command, and the core that it shares with the unit tests.

set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)

# Links the core to a library that `scripts/deps build` provides. The active conda environment is
# the last resort, for those who have no root.
function(hither_use name header)
  find_path(${name}_INCLUDE_DIR ${header} PATHS $ENV{CONDA_PREFIX}/include)
  find_library(${name}_LIBRARY ${name} PATHS $ENV{CONDA_PREFIX}/lib)
  if(NOT (${name}_INCLUDE_DIR AND ${name}_LIBRARY))
    message(FATAL_ERROR "hither needs lib${name}; `scripts/deps build` installs or names it.")
  endif()
  target_include_directories(core SYSTEM PUBLIC ${${name}_INCLUDE_DIR})
  get_filename_component(dir ${${name}_LIBRARY} DIRECTORY)
  if(NOT dir IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
    set_property(GLOBAL APPEND PROPERTY library_dirs ${dir})
  endif()
  if(NOT "LOADED" IN_LIST ARGN) # and not linked: see src/archive/libarchive.h
    target_link_libraries(core PUBLIC ${${name}_LIBRARY})
  endif()
endfunction()

set(core_patterns sys util shm node cache job fetch prefetch stage archive writeback probe why
  cluster follow view settings cli)
list(TRANSFORM core_patterns REPLACE ".+" "src/\\0/*.c")
file(GLOB core_sources CONFIGURE_DEPENDS ${core_patterns})
set(main_source ${PROJECT_SOURCE_DIR}/src/cli/main.c)
list(REMOVE_ITEM core_sources ${main_source})

add_library(core STATIC ${core_sources})
hither_use(xxhash xxhash.h)
hither_use(jansson jansson.h)
hither_use(z zlib.h)
hither_use(archive archive.h LOADED)
# Conda's libarchive brings GNU libiconv along, whose header then hides glibc's.
if(EXISTS ${archive_INCLUDE_DIR}/localcharset.h)
  hither_use(iconv iconv.h)
endif()
target_link_libraries(core PUBLIC Threads::Threads ${CMAKE_DL_LIBS} m)
hither_sanitize(core)

# Adds `target`, which builds `tree`/bin/hither. That finds its library in `tree`/lib.
function(hither_add_command target tree library)
  add_executable(${target} ${main_source})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME hither RUNTIME_OUTPUT_DIRECTORY ${tree}/bin)
  target_link_libraries(${target} PRIVATE core)
  add_dependencies(${target} ${library} meter audit rank)
  hither_sanitize(${target})
endfunction()

hither_add_command(hither ${PROJECT_BINARY_DIR} preload)
get_property(library_dirs GLOBAL PROPERTY library_dirs)
set_target_properties(hither PROPERTIES
  BUILD_RPATH "${library_dirs}" INSTALL_RPATH "${library_dirs}")
if(HITHER_BUNDLE) # as an RPATH, which unlike a RUNPATH goes before the user's LD_LIBRARY_PATH
  set_target_properties(hither PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/hither")
  target_link_options(hither PRIVATE LINKER:--disable-new-dtags)
endif()
if(HITHER_SANITIZE)
  hither_add_command(hither_instrumented ${PROJECT_BINARY_DIR}/instrumented preload_instrumented)
endif()

# The probe's kernel must be as fast in any build, and ISO C mode turns fused multiply-add off.
set_source_files_properties(src/probe/matrix.c PROPERTIES
  COMPILE_OPTIONS "-O2;-ffp-contract=fast;-fno-sanitize=all")
