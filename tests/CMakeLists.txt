pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB UNIT_TESTS CONFIGURE_DEPENDS base/test_*.c format/test_*.c runtimes/test_*.c analyse/test_*.c)
foreach(source ${UNIT_TESTS})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source} support/support.c)
  target_link_libraries(${name} PRIVATE analysis PkgConfig::CMOCKA)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# Where the flags instrument the code for libFuzzer, that takes the place of our own engine.
file(GLOB FUZZ_SOURCES CONFIGURE_DEPENDS fuzz/*.c)
if(CMAKE_C_FLAGS MATCHES fuzzer-no-link)
  list(FILTER FUZZ_SOURCES EXCLUDE REGEX "/engine.c$")
  set(FUZZ_ENGINE -fsanitize=fuzzer)
endif()
add_executable(fuzz_readers ${FUZZ_SOURCES} support/support.c)
target_link_libraries(fuzz_readers PRIVATE analysis PkgConfig::CMOCKA ${FUZZ_ENGINE})

add_executable(order_load analyse/order_load.c) # for bench/streams.py
target_link_libraries(order_load PRIVATE analysis)

add_executable(rewrite_file inject/kernels/ptx/rewrite_file.c)
target_link_libraries(rewrite_file PRIVATE ptx)
add_library(fuzz OBJECT inject/kernels/ptx/fuzz.c) # for the warnings and the linter; test_ptx.py builds it with libFuzzer

add_executable(patch_file inject/kernels/machine/patch/patch_file.c ../src/inject/kernels/host/registers.c)
target_link_libraries(patch_file PRIVATE machine)

add_executable(test_rewrite inject/kernels/ptx/test_rewrite.c support/support.c ../src/inject/kernels/host/filter.c)
target_link_libraries(test_rewrite PRIVATE ptx PkgConfig::CMOCKA)
add_test(NAME test_rewrite COMMAND test_rewrite)

add_executable(cubin_tool inject/kernels/machine/cubin/cubin_tool.c inject/kernels/machine/cubin/grow.c)
target_link_libraries(cubin_tool PRIVATE machine)
add_library(fuzz_cubin OBJECT inject/kernels/machine/cubin/fuzz_cubin.c) # as for `fuzz`
add_executable(isa_tool inject/kernels/machine/isa/isa_tool.c)
target_link_libraries(isa_tool PRIVATE machine)

add_executable(call_everywhere inject/kernels/machine/routines/call_everywhere.c)
target_link_libraries(call_everywhere PRIVATE machine)

# The first Python that has pytest and pytest-xdist: the one on PATH may be a private one that lacks them.
foreach(candidate python3 /usr/bin/python3)
  execute_process(COMMAND ${candidate} -c "import pytest, xdist" RESULT_VARIABLE lacks_pytest OUTPUT_QUIET ERROR_QUIET)
  if(NOT lacks_pytest AND NOT PYTHON)
    set(PYTHON ${candidate})
  endif()
endforeach()
if(NOT PYTHON)
  message(FATAL_ERROR "The tests need Python 3 with pytest and pytest-xdist")
endif()
set(PYTEST ${PYTHON} -m pytest -q -p no:cacheprovider)
set(WITH_GPUTALLY ${CMAKE_COMMAND} -E env GPUTALLY=$<TARGET_FILE:gputally>)

# Two workers more than there are cores, since many tests wait. `loadgroup` hands out one test at a time, where the
# default would give a whole run of slow neighbours to one worker.
include(ProcessorCount)
ProcessorCount(CORES)
math(EXPR WORKERS "${CORES} + 2")
add_test(NAME programs WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMAND ${WITH_GPUTALLY} ${PYTEST} -n ${WORKERS} --maxprocesses 16 --dist loadgroup)
set_tests_properties(programs PROPERTIES TIMEOUT 3000)

# For `make test-install`, which builds the packages first.
add_custom_target(test-install USES_TERMINAL WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMAND ${WITH_GPUTALLY} ${PYTEST} -rs tests/install VERBATIM)

# For `make test-slurm`. These tests mostly wait.
add_custom_target(test-slurm USES_TERMINAL WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMAND ${WITH_GPUTALLY} tests/slurm/cluster.sh ${PYTEST} -n 4 --dist loadgroup tests/slurm VERBATIM)
