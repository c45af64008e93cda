file(GLOB interpreter_sources CONFIGURE_DEPENDS interpreter/*.c)
add_executable(differential_interpreter ${interpreter_sources})
set_target_properties(differential_interpreter PROPERTIES OUTPUT_NAME interpreter)
target_link_libraries(differential_interpreter PRIVATE Threads::Threads)
hither_sanitize(differential_interpreter)

# Builds `name`/bin/hither. Its library is made of the real one's objects, but calls from one file
# to another do nothing if they are to the functions that follow `name`.
function(add_mutant name)
  set(tree ${CMAKE_CURRENT_BINARY_DIR}/${name})
  set(library preload_${name})
  add_library(${library} MODULE mutant.c $<TARGET_OBJECTS:preload>)
  add_dependencies(${library} preload)
  set_target_properties(${library} PROPERTIES
    OUTPUT_NAME hither LIBRARY_OUTPUT_DIRECTORY ${tree}/lib SKIP_BUILD_RPATH ON)
  target_link_options(${library} PRIVATE $<TARGET_PROPERTY:preload,LINK_OPTIONS>)
  foreach(function IN LISTS ARGN)
    target_link_options(${library} PRIVATE
      LINKER:--wrap=${function},--defsym=__wrap_${function}=do_nothing)
  endforeach()
  target_link_libraries(${library} PRIVATE $<TARGET_PROPERTY:preload,LINK_LIBRARIES>)
  hither_add_command(hither_${name} ${tree} ${library})
endfunction()

add_mutant(blind_to_writes will_write note_shared_memory_file)
add_mutant(blind_to_moves shm_move_epoch)
