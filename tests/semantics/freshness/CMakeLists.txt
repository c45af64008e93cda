# What this suite's jobs use to get around the library.
foreach(name allocator writer)
  add_library(freshness_${name} MODULE ${name}.c)
  set_target_properties(freshness_${name} PROPERTIES OUTPUT_NAME ${name})
endforeach()

if(HAVE_STATIC_LIBC)
  add_executable(freshness_echo_static echo_static.c)
  set_target_properties(freshness_echo_static PROPERTIES OUTPUT_NAME echo_static)
  target_link_options(freshness_echo_static PRIVATE -static)
endif()
