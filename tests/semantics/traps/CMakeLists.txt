# The jobs of this suite.
add_library(traps_scenario OBJECT scenario.c)

foreach(name await_served call_scenarios early life_scenarios lock_races particles signal_scenarios)
  add_executable(traps_${name} ${name}.c $<TARGET_OBJECTS:traps_scenario>)
  set_target_properties(traps_${name} PROPERTIES OUTPUT_NAME ${name})
  target_link_libraries(traps_${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endforeach()

# The others cannot be linked to a sanitizer's runtime: early has an allocator of its own, and
# call_scenarios names old versions of libc's functions.
foreach(name life_scenarios lock_races particles signal_scenarios)
  hither_sanitize(traps_${name})
endforeach()

if(HAVE_STATIC_LIBC)
  add_executable(traps_stamp_static stamp_static.c)
  set_target_properties(traps_stamp_static PROPERTIES OUTPUT_NAME stamp_static)
  target_link_options(traps_stamp_static PRIVATE -static)
endif()
