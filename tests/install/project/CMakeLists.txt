# A user's project. test_installed.py knows which of its tests must fail.
cmake_minimum_required(VERSION 3.18)
project(user C)
enable_testing()
find_package(gputally 0.1 REQUIRED)

gputally_add_test(NAME tidy COMMAND app)
gputally_add_test(NAME leaky COMMAND app leak)
gputally_add_test(NAME leaky_but_allowed COMMAND app leak OPTIONS --fail-on stale-mapping)
gputally_add_test(NAME arguments_and_folder WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} OPTIONS --allow-unchecked
  COMMAND sh -c [[test -e app.c -a "$0|$1|$2|$3|$4" = "two words||a;b|c[|d"]] "two words" "" "a;b" "c[" d)
gputally_add_test(NAME idle COMMAND true)
gputally_add_test(NAME idle_but_skipped COMMAND true SKIP_UNCHECKED)

add_executable(app app.c)
target_compile_options(app PRIVATE -g -fopenacc -foffload=disable)
target_link_libraries(app PRIVATE gputally::header -fopenacc -foffload=disable)

if(WITH_FLAGS)
  add_executable(stale stale.c)
  target_compile_options(stale PRIVATE -g -fopenacc -foffload=disable)
  target_link_libraries(stale PRIVATE gputally::flags -fopenacc -foffload=disable)
  gputally_add_test(NAME stale COMMAND stale)
endif()
