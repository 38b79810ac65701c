# What `cmake --install` puts under the prefix. No file names the prefix, so the tree can be moved.
include(CMakePackageConfigHelpers)
set(FROM ${CMAKE_CURRENT_LIST_DIR})
set(MADE ${CMAKE_BINARY_DIR}/packaging)

install(TARGETS gputally RUNTIME DESTINATION bin)
install(TARGETS gputally-probe gputally-assembler RUNTIME DESTINATION ${GPUTALLY_HELPERS})
install(TARGETS gputally-record gputally-kernels gputally-watch LIBRARY DESTINATION ${GPUTALLY_HELPERS})
install(FILES ${WATCHER_BUILD_FILES} DESTINATION ${GPUTALLY_HELPERS})
install(FILES include/gputally.h include/gputally.f90 DESTINATION include)

write_basic_package_version_file(${MADE}/gputally-config-version.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES ${FROM}/gputally-config.cmake ${MADE}/gputally-config-version.cmake
        DESTINATION share/cmake/gputally)
configure_file(${FROM}/gputally.pc.in ${MADE}/gputally.pc @ONLY)
install(FILES ${MADE}/gputally.pc DESTINATION share/pkgconfig)

# The manual page's list of findings comes from their table.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/analyse/findings/kinds.def)
file(READ src/analyse/findings/kinds.def KINDS)
string(REGEX REPLACE "//[^\n]*\n" "" KINDS "${KINDS}")
string(REGEX REPLACE "KIND\\([^\"]*\"([^\"]*)\"[^\"]*\"([^\"]*)\"\\)" ".TP\n.B \\1\n\\2." KINDS "${KINDS}")
string(REPLACE "-" "\\-" KINDS "${KINDS}")
string(STRIP "${KINDS}" KINDS)
file(TIMESTAMP ${FROM}/gputally.1.in DATE %Y-%m-%d UTC)
configure_file(${FROM}/gputally.1.in ${MADE}/gputally.1 @ONLY)
install(FILES ${MADE}/gputally.1 DESTINATION share/man/man1)
install(FILES README.md LICENSE DESTINATION share/doc/gputally)
install(DIRECTORY docs examples DESTINATION share/doc/gputally)

install(FILES ${FROM}/completion/gputally.bash DESTINATION share/bash-completion/completions RENAME gputally)
install(FILES ${FROM}/completion/gputally.zsh DESTINATION share/zsh/site-functions RENAME _gputally)
