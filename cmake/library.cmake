# libhither.so and its three companions, which are loaded into other people's programs and so depend
# on libc alone.

file(GLOB preload_sources CONFIGURE_DEPENDS src/preload/*.c src/client/*.c src/shm/*.c src/sys/*.c)
file(GLOB meter_sources CONFIGURE_DEPENDS src/meter/*.c)
list(APPEND meter_sources src/preload/wrap.c src/preload/symbols.c src/preload/hand_over.c
  src/shm/launchers.c src/sys/attrs.c src/sys/exec_call.c src/sys/segment.c)

# Fortified or optimised headers would define, inline, the very functions that the library wraps.
set(library_options
  -fvisibility=hidden -U_FORTIFY_SOURCE -D__NO_INLINE__ -ftls-model=initial-exec -fno-exceptions)
if(CMAKE_C_COMPILER_ID STREQUAL Clang AND CMAKE_C_COMPILER_VERSION VERSION_GREATER_EQUAL 14)
  list(APPEND library_options -fdebug-default-version=4) # its DWARF 5 makes valgrind give up
endif()

# Adds `target`, which builds `tree`/lib/lib`name`.so from src/`dir`.
function(hither_add_library target tree name dir)
  set(library_exports ${PROJECT_SOURCE_DIR}/src/${dir}/exports.map)
  add_library(${target} MODULE ${${dir}_sources})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${tree}/lib LINK_DEPENDS ${library_exports}
    SKIP_BUILD_RPATH ON)
  target_compile_options(${target} PRIVATE ${library_options})
  # Each further segment is a further map for every process to make and undo.
  # A wrapper that calls another must not go through what other libraries put in front of it.
  target_link_options(${target} PRIVATE LINKER:-z,noseparate-code LINKER:-Bsymbolic-functions
    LINKER:-z,now LINKER:-z,nodelete LINKER:--version-script=${library_exports})
endfunction()

hither_add_library(preload ${PROJECT_BINARY_DIR} hither preload)
hither_add_library(meter ${PROJECT_BINARY_DIR} hither-meter meter)
target_link_options(preload PRIVATE LINKER:-z,defs)
target_link_options(meter PRIVATE LINKER:-z,defs)

# The auditor has no libc at all (src/audit/libc.c), and keeps only what it uses of client/. The
# loader's lock lets one thread in at a time, so it needs no thread-local storage.
file(GLOB audit_sources CONFIGURE_DEPENDS src/audit/*.c)
file(GLOB audit_client_sources CONFIGURE_DEPENDS src/client/*.c src/shm/*.c src/sys/*.c)
list(FILTER audit_client_sources EXCLUDE REGEX "/client/scout[a-z_]*\\.c$")
add_library(audit_client OBJECT ${audit_client_sources} src/preload/symbols.c)
set_target_properties(audit_client PROPERTIES # the linter sees these files in libhither.so
  POSITION_INDEPENDENT_CODE ON EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(audit_client PUBLIC ${library_options}
  -ffunction-sections -fdata-sections -fno-stack-protector -fno-lto)
target_compile_definitions(audit_client PUBLIC _Thread_local= NDEBUG)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64) # where libgcc's atomics would need libc
  include(CheckCCompilerFlag)
  check_c_compiler_flag(-mno-outline-atomics HAS_OUTLINE_ATOMICS)
  target_compile_options(audit_client PUBLIC $<$<BOOL:${HAS_OUTLINE_ATOMICS}>:-mno-outline-atomics>)
endif()

hither_add_library(audit ${PROJECT_BINARY_DIR} hither-audit audit)
target_link_libraries(audit PRIVATE audit_client gcc)
target_link_options(audit PRIVATE -nostdlib LINKER:--gc-sections LINKER:-z,defs)
# The compiler must not turn the loop of memcpy into a call of memcpy.
set(freestanding -ffreestanding)
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_VERSION VERSION_LESS 10)
  list(APPEND freestanding -fno-tree-loop-distribute-patterns)
endif()
set_source_files_properties(src/audit/libc.c PROPERTIES COMPILE_OPTIONS "${freestanding}")

# The ranks' library has no libc either, so it loads on any node and can start before all others.
# src/follow/launch.c says why it has a second name.
set(rank_sources src/audit/libc.c src/rank/rank.c src/preload/hand_over.c)
hither_add_library(rank ${PROJECT_BINARY_DIR} hither-rank rank)
target_link_libraries(rank PRIVATE audit_client gcc)
target_link_options(rank PRIVATE -nostdlib LINKER:--gc-sections LINKER:-z,defs LINKER:-z,initfirst)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib/hither-rank)
file(CREATE_LINK ../libhither-rank.so ${PROJECT_BINARY_DIR}/lib/hither-rank/libpcprofile.so SYMBOLIC)

if(HITHER_SANITIZE)
  # An ordinary program has no sanitizer runtime. Trapping UBSan needs none.
  foreach(target preload meter)
    target_compile_options(${target} PRIVATE -fsanitize=undefined -fsanitize-undefined-trap-on-error)
  endforeach()

  # The programs of tests/support/programs do have one, and run under this fully instrumented twin.
  hither_add_library(preload_instrumented ${PROJECT_BINARY_DIR}/instrumented hither preload)
  hither_sanitize(preload_instrumented)
endif()
