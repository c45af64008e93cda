# slowfs, the slow storage of the tests and the demo. Without libfuse3 there is no such target.

find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(FUSE3 QUIET IMPORTED_TARGET fuse3)
endif()
if(NOT FUSE3_FOUND)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(slowfs ${sources})
set_target_properties(slowfs PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_compile_definitions(slowfs PRIVATE FUSE_USE_VERSION=31 _FILE_OFFSET_BITS=64)
target_link_libraries(slowfs PRIVATE PkgConfig::FUSE3 Threads::Threads)
if(NOT HITHER_TESTS)
  set_target_properties(slowfs PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
