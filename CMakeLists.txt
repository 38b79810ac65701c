cmake_minimum_required(VERSION 3.18)
project(gputally VERSION 0.1.0 LANGUAGES C CXX ASM)

option(GPUTALLY_TESTS "Build the tests, which need cmocka and pytest" OFF)
option(GPUTALLY_STRICT "Warnings are errors" OFF)
option(GPUTALLY_SANITIZE "Build with ASan and UBSan" OFF)
option(GPUTALLY_PORTABLE "Link as packaging/portable.sh needs" OFF)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
  message(FATAL_ERROR "gputally runs on Linux on x86-64 and aarch64 only")
endif()
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${GPUTALLY_STRICT}>:-Werror>)
include_directories(src src/processor/${CMAKE_SYSTEM_PROCESSOR})
add_compile_options(-fsigned-char) # on every processor

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET libdw libelf libzstd jansson yaml-0.1)
pkg_check_modules(UNPACKERS REQUIRED IMPORTED_TARGET libzstd liblz4)
pkg_check_modules(XXHASH REQUIRED libxxhash) # only its header is used
find_path(TOML11_INCLUDE_DIR toml.hpp REQUIRED) # toml11, which is headers alone

set(GPUTALLY_HELPERS lib/gputally CACHE STRING "The folder of the recorder and the other helpers, from the prefix")
set(CXX_RUNTIME stdc++)
if(GPUTALLY_PORTABLE)
  # The kernel checker lives in users' programs, which must not be handed our copies of these libraries.
  find_library(STATIC_ZSTD libzstd.a HINTS ${UNPACKERS_LIBRARY_DIRS} NO_DEFAULT_PATH REQUIRED)
  find_library(STATIC_LZ4 liblz4.a HINTS ${UNPACKERS_LIBRARY_DIRS} NO_DEFAULT_PATH REQUIRED)
  set_property(TARGET PkgConfig::UNPACKERS PROPERTY INTERFACE_LINK_LIBRARIES ${STATIC_ZSTD} ${STATIC_LZ4})
  set(CXX_RUNTIME -l:libstdc++.a)
  # An RPATH, unlike a RUNPATH, comes before whatever a cluster's modules have put on LD_LIBRARY_PATH.
  add_link_options(-static-libgcc "LINKER:--exclude-libs,ALL,--disable-new-dtags,--as-needed")
endif()

# The recorder is loaded into users' programs, so it needs only the C library. Its unwinder is libgcc's,
# linked in privately.
include(CheckIPOSupported)
check_ipo_supported(RESULT HAS_IPO LANGUAGES C)
file(GLOB_RECURSE RECORDER_SOURCES CONFIGURE_DEPENDS src/inject/record/*.c src/inject/record/*.S)
file(GLOB LIBRARY_WORK_SOURCES CONFIGURE_DEPENDS src/runtimes/library_work.c src/runtimes/accesses.c
  src/runtimes/cublas/*.c src/runtimes/nccl/*.c)
add_library(gputally-record MODULE ${RECORDER_SOURCES} src/format/description.c src/format/control.c
            src/runtimes/calls.c src/runtimes/cuda/cuda_symbols.c src/runtimes/runtimes.c src/format/private_folder.c
            src/runtimes/gpu_traces.c src/format/rank.c src/runtimes/unfollowed.c src/base/invariant.c src/base/log.c
            ${LIBRARY_WORK_SOURCES})
set_source_files_properties(src/inject/record/python/follow_cupy.S PROPERTIES
  OBJECT_DEPENDS ${PROJECT_SOURCE_DIR}/src/inject/record/python/follow_cupy.py)
target_link_libraries(gputally-record PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
# inject/record/core/stack.c finds the program's frame pointer by following those of the recorder and the kernel checker.
target_compile_options(gputally-record PRIVATE -fno-plt -fasynchronous-unwind-tables -fno-omit-frame-pointer)
# Plain -Bsymbolic would also put the recorder before the program in its own look-ups with RTLD_DEFAULT.
target_link_options(gputally-record PRIVATE -static-libgcc
  "LINKER:-z,defs,-z,now,-Bsymbolic-functions,--exclude-libs,ALL")
set_target_properties(gputally-record PROPERTIES
  C_VISIBILITY_PRESET hidden
  INTERPROCEDURAL_OPTIMIZATION ${HAS_IPO}
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/${GPUTALLY_HELPERS})

# The checker's device code goes through the C preprocessor, and is then embedded. PTX has no enums, so it gets
# each fault's code in format/faults.def as a macro.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/format/faults.def)
file(STRINGS src/format/faults.def FAULT_CODES REGEX "^(FAULT|EVIDENCE)\\(")
list(TRANSFORM FAULT_CODES REPLACE "^FAULT\\(([A-Z_]+), +[0-9]+, +([0-9]+),.*" "-DFAULT_CODE_\\1=\\2")
list(TRANSFORM FAULT_CODES REPLACE "^EVIDENCE\\(([A-Z_]+), +([0-9]+)\\).*" "-DFAULT_CODE_\\1=\\2")
list(FILTER FAULT_CODES INCLUDE REGEX "^-D")
set(ROUTINES src/inject/kernels/machine/routines)
file(GLOB SHADOW_PTX CONFIGURE_DEPENDS src/inject/kernels/shadow/*.ptx ${ROUTINES}/*.ptx ${ROUTINES}/arguments.h)
foreach(source src/inject/kernels/ptx/helpers.ptx src/inject/kernels/shadow/module.ptx
               ${ROUTINES}/routines_sm_80.ptx ${ROUTINES}/routines_sm_90.ptx ${ROUTINES}/routines_with_copies.ptx)
  get_filename_component(name ${source} NAME)
  set(text ${CMAKE_BINARY_DIR}/ptx/${name})
  add_custom_command(OUTPUT ${text}
    COMMAND ${CMAKE_COMMAND} -E make_directory ptx
    COMMAND ${CMAKE_C_COMPILER} -E -P -undef -x assembler-with-cpp -I ${PROJECT_SOURCE_DIR}/src ${FAULT_CODES}
            ${PROJECT_SOURCE_DIR}/${source} -o ${text}
    DEPENDS ${source} ${SHADOW_PTX} src/inject/kernels/shadow/protocol.h VERBATIM)
  list(APPEND DEVICE_CODE ${text})
endforeach()
set_source_files_properties(src/inject/kernels/ptx/embedded.S src/inject/kernels/shadow/embedded.S
  ${ROUTINES}/embedded.S PROPERTIES OBJECT_DEPENDS "${DEVICE_CODE}" COMPILE_OPTIONS -Wa,-Iptx)

# The rewriter of PTX, with the parts of the shadow that need no driver.
file(GLOB PTX_SOURCES CONFIGURE_DEPENDS src/base/*.c src/inject/kernels/ptx/*.c src/inject/kernels/ptx/*.S
  src/inject/kernels/shadow/manifest.c src/inject/kernels/shadow/embedded.S src/runtimes/cuda/fatbin.c)
add_library(ptx STATIC ${PTX_SOURCES} ${DEVICE_CODE})
target_link_libraries(ptx PUBLIC PkgConfig::UNPACKERS Threads::Threads)
set_target_properties(ptx PROPERTIES C_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)

# The patcher of machine code, which needs no driver either.
file(GLOB_RECURSE MACHINE_SOURCES CONFIGURE_DEPENDS src/inject/kernels/machine/*.[cS])
add_library(machine STATIC ${MACHINE_SOURCES} src/runtimes/cuda/cubin.c)
target_link_libraries(machine PUBLIC ptx)
set_target_properties(machine PROPERTIES C_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)

# The kernel checker, which the recorder loads under --kernels.
file(GLOB CHECKER_SOURCES CONFIGURE_DEPENDS src/inject/kernels/host/*.c src/inject/kernels/shadow/*.c
  src/runtimes/runtimes.c src/runtimes/accesses.c src/format/private_folder.c)
list(FILTER CHECKER_SOURCES EXCLUDE REGEX "/manifest.c$")
add_library(gputally-kernels MODULE ${CHECKER_SOURCES})
target_include_directories(gputally-kernels SYSTEM PRIVATE ${XXHASH_INCLUDE_DIRS})
target_link_libraries(gputally-kernels PRIVATE machine ptx ${CMAKE_DL_LIBS} Threads::Threads)
target_compile_options(gputally-kernels PRIVATE -fno-omit-frame-pointer)
target_link_options(gputally-kernels PRIVATE "LINKER:-z,defs,-z,nodelete")
set_target_properties(gputally-kernels PROPERTIES
  C_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/${GPUTALLY_HELPERS})

# What the kernel checker has its PTX assembled in.
add_executable(gputally-assembler src/tools/assembler/main.c)
target_link_libraries(gputally-assembler PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
set_target_properties(gputally-assembler PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/${GPUTALLY_HELPERS})

# The watcher, which `gputally flags` links into users' programs.
file(GLOB WATCHER_SOURCES CONFIGURE_DEPENDS src/inject/watch/*.c)
add_library(gputally-watch SHARED ${WATCHER_SOURCES})
target_link_libraries(gputally-watch PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
target_compile_options(gputally-watch PRIVATE -O3 -fno-plt -fasynchronous-unwind-tables
  $<$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},x86_64>:-mcx16>)
target_link_options(gputally-watch PRIVATE "LINKER:-z,defs,-z,nodelete,-z,now")
set_target_properties(gputally-watch PROPERTIES
  C_VISIBILITY_PRESET hidden
  INTERPROCEDURAL_OPTIMIZATION ${HAS_IPO}
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/${GPUTALLY_HELPERS})
set(WATCHER_BUILD_FILES watch.specs wrapped.options inlined_checks.specs inlined_checks.s)
foreach(file ${WATCHER_BUILD_FILES})
  configure_file(src/inject/watch/${file} ${GPUTALLY_HELPERS}/${file} COPYONLY)
endforeach()
list(TRANSFORM WATCHER_BUILD_FILES PREPEND src/inject/watch/)

# Everything between a recording and a report. It needs libstdc++ for __cxa_demangle.
file(GLOB_RECURSE ANALYSIS_SOURCES CONFIGURE_DEPENDS
  src/base/*.c src/format/*.c src/runtimes/*.c src/analyse/*.[cS] src/tools/*.[cS])
list(FILTER ANALYSIS_SOURCES EXCLUDE REGEX "/doctor/probe/|/tools/assembler/")
file(GLOB PAGE_FILES CONFIGURE_DEPENDS src/analyse/report/page/*.html src/analyse/report/page/*.css
  src/analyse/report/page/*.js)
set_source_files_properties(src/analyse/report/page/embedded.S PROPERTIES OBJECT_DEPENDS "${PAGE_FILES}")
file(GLOB VALIDATION_FILES CONFIGURE_DEPENDS src/tools/validate/*.yaml src/tools/validate/page/*.js)
set_source_files_properties(src/tools/validate/embedded.S PROPERTIES OBJECT_DEPENDS "${VALIDATION_FILES}")
set_source_files_properties(src/analyse/findings/embedded.S PROPERTIES OBJECT_DEPENDS ${PROJECT_SOURCE_DIR}/docs/kinds.md)
add_library(analysis STATIC ${ANALYSIS_SOURCES})
target_include_directories(analysis SYSTEM PRIVATE ${XXHASH_INCLUDE_DIRS})
target_link_libraries(analysis PUBLIC PkgConfig::LIBRARIES PkgConfig::UNPACKERS ${CXX_RUNTIME} Threads::Threads m)

# What `doctor` starts the driver in.
add_executable(gputally-probe src/tools/doctor/probe/main.c)
target_link_libraries(gputally-probe PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(gputally-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/${GPUTALLY_HELPERS})

# The one file of C++. Its templates are slow to compile, and several times slower with debug information.
add_library(toml STATIC src/cli/toml_reader.cpp)
target_include_directories(toml SYSTEM PRIVATE ${TOML11_INCLUDE_DIR})
target_compile_features(toml PRIVATE cxx_std_17)
target_compile_options(toml PRIVATE -O1 -g0)

file(GLOB COMMAND_SOURCES CONFIGURE_DEPENDS src/cli/*.c)
add_executable(gputally ${COMMAND_SOURCES})
target_link_libraries(gputally PRIVATE toml analysis Threads::Threads)
target_compile_definitions(gputally PRIVATE
  GPUTALLY_VERSION="${PROJECT_VERSION}" GPUTALLY_RECORDER_FOLDER="../${GPUTALLY_HELPERS}")
set_target_properties(gputally PROPERTIES LINKER_LANGUAGE C RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
if(GPUTALLY_PORTABLE)
  set_target_properties(gputally PROPERTIES INSTALL_RPATH $ORIGIN/../${GPUTALLY_HELPERS}/bundled)
endif()
add_dependencies(gputally gputally-record gputally-kernels gputally-watch gputally-probe gputally-assembler)

if(GPUTALLY_SANITIZE)
  target_compile_options(analysis PUBLIC -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_link_options(analysis PUBLIC -fsanitize=address,undefined -static-libasan)
  # ASan cannot be preloaded into programs built without it, and a trap needs no runtime.
  set(TRAP -fsanitize=undefined -fsanitize-undefined-trap-on-error)
  foreach(target gputally-record gputally-kernels ptx machine)
    target_compile_options(${target} PRIVATE ${TRAP})
  endforeach()
  target_link_options(gputally-record PRIVATE ${TRAP})
endif()

include(packaging/install.cmake)

if(GPUTALLY_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
