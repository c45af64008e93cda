# The jobs of this suite. They have no sanitizer's runtime, whose own calls would end a scout.
foreach(name deeds refusing)
  add_executable(lookahead_${name} ${name}.c)
  set_target_properties(lookahead_${name} PROPERTIES OUTPUT_NAME ${name})
  target_link_libraries(lookahead_${name} PRIVATE Threads::Threads)
endforeach()
