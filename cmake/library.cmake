# libhither.so and libhither-meter.so, which are loaded into other people's programs and so depend on
# libc alone.

file(GLOB preload_sources CONFIGURE_DEPENDS src/preload/*.c src/client/*.c src/shm/*.c src/sys/*.c)
file(GLOB meter_sources CONFIGURE_DEPENDS src/meter/*.c)
list(APPEND meter_sources src/preload/wrap.c src/preload/symbols.c
  src/sys/attrs.c src/sys/segment.c)

# Adds `target`, which builds `tree`/lib/lib`name`.so from src/`dir`.
function(hither_add_library target tree name dir)
  set(library_exports ${PROJECT_SOURCE_DIR}/src/${dir}/exports.map)
  add_library(${target} MODULE ${${dir}_sources})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${tree}/lib LINK_DEPENDS ${library_exports}
    SKIP_BUILD_RPATH ON)
  # Fortified or optimised headers would define, inline, the very functions that the library wraps.
  target_compile_options(${target} PRIVATE
    -fvisibility=hidden -U_FORTIFY_SOURCE -D__NO_INLINE__ -ftls-model=initial-exec -fno-exceptions)
  # Each further segment is a further map for every process to make and undo.
  # A wrapper that calls another must not go through what other libraries put in front of it.
  target_link_options(${target} PRIVATE LINKER:-z,noseparate-code LINKER:-Bsymbolic-functions
    LINKER:-z,now LINKER:-z,nodelete LINKER:--version-script=${library_exports})
endfunction()

hither_add_library(preload ${PROJECT_BINARY_DIR} hither preload)
hither_add_library(meter ${PROJECT_BINARY_DIR} hither-meter meter)
target_link_options(preload PRIVATE LINKER:-z,defs)
target_link_options(meter PRIVATE LINKER:-z,defs)

if(HITHER_SANITIZE)
  # An ordinary program has no sanitizer runtime. Trapping UBSan needs none.
  foreach(target preload meter)
    target_compile_options(${target} PRIVATE -fsanitize=undefined -fsanitize-undefined-trap-on-error)
  endforeach()

  # The programs of tests/support/programs do have one, and run under this fully instrumented twin.
  hither_add_library(preload_instrumented ${PROJECT_BINARY_DIR}/instrumented hither preload)
  hither_sanitize(preload_instrumented)
endif()
