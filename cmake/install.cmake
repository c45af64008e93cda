# The manual, `cmake --install` and the Debian package. The tree is the same everywhere, whatever
# the system's own layout, since bin/hither looks for its libraries in ../lib.

file(GLOB manual_sources CONFIGURE_DEPENDS src/manual/*.c)
add_executable(write-manual ${manual_sources})
target_compile_definitions(write-manual PRIVATE HITHER_DATE="${HITHER_DATE}")
target_link_libraries(write-manual PRIVATE core)
hither_sanitize(write-manual)

set(share ${PROJECT_BINARY_DIR}/share)
add_custom_command(OUTPUT ${share}/man/man1/hither.1 COMMAND write-manual ${share}
  DEPENDS write-manual)
add_custom_target(manual ALL DEPENDS ${share}/man/man1/hither.1)

set(CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
install(TARGETS hither RUNTIME DESTINATION bin)
install(TARGETS preload audit meter rank LIBRARY DESTINATION lib)
install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/hither-rank DESTINATION lib)
install(DIRECTORY ${share}/ DESTINATION share)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE DESTINATION share/doc/hither)
install(DIRECTORY docs DESTINATION share/doc/hither)
install(FILES packaging/modulefile DESTINATION share/modulefiles/hither RENAME ${PROJECT_VERSION})

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/dist)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "make a job on shared storage run as if its data were local")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "hither serves a job's reads from a cache on its node, says why a job is slow,
tells which disk or node is bad, and sends a job to its data.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_MAINTAINER "The hither project")
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libarchive13 | libarchive13t64") # loaded when it is needed
include(CPack)
