# libhither.so, which is loaded into other people's programs and so depends on libc alone.

file(GLOB library_sources CONFIGURE_DEPENDS src/preload/*.c src/board/*.c)
set(library_exports ${PROJECT_SOURCE_DIR}/src/preload/exports.map)

# Adds `target`, which builds `tree`/lib/libhither.so.
function(hither_add_library target tree)
  add_library(${target} MODULE ${library_sources})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME hither LIBRARY_OUTPUT_DIRECTORY ${tree}/lib LINK_DEPENDS ${library_exports})
  # Fortified headers would define, inline, the very functions that the library wraps.
  target_compile_options(${target} PRIVATE
    -fvisibility=hidden -U_FORTIFY_SOURCE -ftls-model=initial-exec -fno-exceptions)
  target_link_options(${target} PRIVATE
    LINKER:-z,now LINKER:-z,nodelete LINKER:--version-script=${library_exports})
  # Before glibc 2.34 dlsym lives in libdl, so name it even where the linker sees no need.
  target_link_libraries(${target} PRIVATE -Wl,--no-as-needed -l:libdl.so.2)
endfunction()

hither_add_library(preload ${PROJECT_BINARY_DIR})
target_link_options(preload PRIVATE LINKER:-z,defs)

if(HITHER_SANITIZE)
  # An ordinary program has no sanitizer runtime. Trapping UBSan needs none.
  target_compile_options(preload PRIVATE -fsanitize=undefined -fsanitize-undefined-trap-on-error)

  # The programs of tests/programs do have one, and run under this fully instrumented twin.
  hither_add_library(preload_instrumented ${PROJECT_BINARY_DIR}/instrumented)
  hither_sanitize(preload_instrumented)
endif()
