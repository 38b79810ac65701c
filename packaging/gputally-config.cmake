# What find_package(gputally) gives:
#
#   gputally::gputally        the command
#   gputally::header          link to it to include gputally.h; there is no library
#   gputally::flags           link to it to build with `gputally flags`, so that missing updates are found
#   gputally_FORTRAN_SOURCE   the Fortran module, to add to a target's sources
#
#   gputally_add_test(NAME name COMMAND program [argument...]
#                     [OPTIONS option...] [WORKING_DIRECTORY folder] [SKIP_UNCHECKED])

if(CMAKE_VERSION VERSION_LESS 3.18)
  set(gputally_FOUND FALSE)
  set(gputally_NOT_FOUND_MESSAGE "gputally's CMake package needs CMake 3.18 or later")
  return()
endif()
cmake_policy(VERSION 3.18...3.31)

get_filename_component(_gputally_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_gputally_prefix "${_gputally_prefix}/../../.." ABSOLUTE)
set(gputally_FORTRAN_SOURCE "${_gputally_prefix}/include/gputally.f90")
if(NOT TARGET gputally::gputally)
  add_executable(gputally::gputally IMPORTED)
  set_target_properties(gputally::gputally PROPERTIES IMPORTED_LOCATION "${_gputally_prefix}/bin/gputally")
  add_library(gputally::header INTERFACE IMPORTED)
  set_target_properties(gputally::header PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${_gputally_prefix}/include")

  # A language whose compiler is neither GCC nor Clang gets no options. SHELL: keeps them together and in order.
  add_library(gputally::flags INTERFACE IMPORTED)
  foreach(_gputally_language C CXX Fortran)
    if(CMAKE_${_gputally_language}_COMPILER_ID MATCHES "^(GNU|Clang)$")
      execute_process(COMMAND "${_gputally_prefix}/bin/gputally" flags "${CMAKE_${_gputally_language}_COMPILER}"
        OUTPUT_VARIABLE _gputally_flags OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
      # Under a path with a space, the options come in a file. That is in a cache, which the build may outlast.
      if(_gputally_flags MATCHES "^@(.*)")
        file(READ "${CMAKE_MATCH_1}" _gputally_flags)
        string(STRIP "${_gputally_flags}" _gputally_flags)
      endif()
      # Building without them would leave the program unchecked. So linking to the target fails, with this name.
      if(NOT _gputally_flags)
        set_property(TARGET gputally::flags PROPERTY INTERFACE_LINK_LIBRARIES
          gputally::flags-are-unavailable-run-gputally-flags-to-see-why)
      endif()
      set_property(TARGET gputally::flags APPEND PROPERTY INTERFACE_COMPILE_OPTIONS
        "$<$<COMPILE_LANGUAGE:${_gputally_language}>:SHELL:${_gputally_flags}>")
      set_property(TARGET gputally::flags APPEND PROPERTY INTERFACE_LINK_OPTIONS
        "$<$<LINK_LANGUAGE:${_gputally_language}>:SHELL:${_gputally_flags}>")
    endif()
  endforeach()
  unset(_gputally_flags)
endif()
unset(_gputally_prefix)

function(gputally_add_test)
  # Each word is quoted by itself, as a list would drop the empty ones, and join those after a lone bracket.
  foreach(key NAME COMMAND OPTIONS WORKING_DIRECTORY SKIP_UNCHECKED)
    set(test_${key} "")
  endforeach()
  set(key "")
  set(index 0)
  while(index LESS ARGC)
    set(word "${ARGV${index}}")
    math(EXPR index "${index} + 1")
    if(word STREQUAL "SKIP_UNCHECKED")
      set(test_SKIP_UNCHECKED TRUE)
      set(key "")
    elseif(word MATCHES "^(NAME|COMMAND|OPTIONS|WORKING_DIRECTORY)$")
      set(key "${word}")
    elseif(key STREQUAL "")
      message(FATAL_ERROR "gputally_add_test does not know: ${word}")
    elseif(key MATCHES "^(NAME|WORKING_DIRECTORY)$")
      set(test_${key} "${word}")
      set(key "")
    else()
      # The program may be a target, also one that is defined later.
      if(key STREQUAL "COMMAND" AND test_COMMAND STREQUAL "" AND word MATCHES "^[A-Za-z0-9_.:+-]+$")
        set(target "$<IF:$<TARGET_EXISTS:${word}>,${word},gputally::gputally>")
        set(word "$<IF:$<TARGET_EXISTS:${word}>,$<TARGET_FILE:${target}>,${word}>")
      endif()
      string(APPEND test_${key} " [====[${word}]====]")
    endif()
  endwhile()
  if(test_NAME STREQUAL "" OR test_COMMAND STREQUAL "")
    message(FATAL_ERROR "gputally_add_test needs a NAME and a COMMAND")
  endif()
  cmake_language(EVAL CODE "add_test(NAME \"\${test_NAME}\" COMMAND gputally::gputally run ${test_OPTIONS} -- ${test_COMMAND})")

  set_tests_properties("${test_NAME}" PROPERTIES LABELS gputally)
  if(NOT test_WORKING_DIRECTORY STREQUAL "")
    set_tests_properties("${test_NAME}" PROPERTIES WORKING_DIRECTORY "${test_WORKING_DIRECTORY}")
  endif()
  if(test_SKIP_UNCHECKED)
    set_tests_properties("${test_NAME}" PROPERTIES SKIP_RETURN_CODE 24)
  endif()
endfunction()
