cmake_minimum_required(VERSION 3.16)
project(hither VERSION 0.1.0 LANGUAGES C)
set(HITHER_DATE 2026-12-25) # of that version, for the manual pages

option(HITHER_TESTS "Build the tests (needs cmocka, bats, libfuse3 and a C++ compiler)" OFF)
option(HITHER_WERROR "Treat warnings as errors" OFF)
option(HITHER_LIBRARY_ONLY "Build libhither.so alone, as for another glibc or architecture" OFF)
option(HITHER_BUNDLE "Have the installed command take its libraries from lib/hither" OFF)
set(HITHER_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include_directories(src)
add_compile_definitions(_GNU_SOURCE HITHER_VERSION="${PROJECT_VERSION}")
if(HITHER_TESTS)
  add_compile_definitions(HITHER_ASSERTIONS) # see src/shm/table.h
endif()
include(cmake/warnings.cmake)
include(cmake/sanitizers.cmake)

include(cmake/library.cmake)
if(HITHER_LIBRARY_ONLY)
  return()
endif()
include(cmake/command.cmake)
include(cmake/install.cmake)

add_subdirectory(tests/support/slowfs) # the demo uses it too
if(HITHER_TESTS)
  enable_language(CXX)
  enable_testing()
  add_subdirectory(tests)
endif()
