cmake_minimum_required(VERSION 3.25)
project(tally VERSION 0.2.0 DESCRIPTION "Counts what programs do, exactly" LANGUAGES C CXX ASM)

option(TALLY_WERROR "Treat compiler warnings as errors" OFF)
option(TALLY_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(TALLY_FUZZ "Link the targets in tests/fuzz with libFuzzer; needs Clang" OFF)
option(TALLY_TESTS "Build the tests" ON)

include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/targets.cmake)
include(cmake/commit.cmake)

foreach(folder core core/process core/symbols core/trace events pmu virt-checks replay report api cli)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

if(TALLY_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
add_subdirectory(bench)

include(cmake/standalone.cmake)
include(cmake/packaging.cmake)
