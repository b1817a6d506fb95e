# Unit tests are doctest programs, one for each folder that has *_test.cc files. Tests that drive the built programs
# are pytest modules, test_*.py. CTest runs both.

find_package(doctest REQUIRED)
find_program(TALLY_PYTEST NAMES pytest-3 pytest REQUIRED)

# Test code is compiled often and, but for a fuzzer, run briefly.
if(NOT TALLY_FUZZ)
  add_compile_options(-O0)
endif()

add_subdirectory(fuzz)

add_library(tally_test_main STATIC support/doctest_main.cc)
target_link_libraries(tally_test_main PUBLIC doctest::doctest tally_core)
target_compile_definitions(tally_test_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS
                                                  TALLY_TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")

foreach(folder core core/process core/symbols core/trace events pmu virt-checks replay report api cli)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*_test.cc)
  if(folder STREQUAL "core")
    list(FILTER sources EXCLUDE REGEX "/tests/core/(process|symbols|trace)/")
  endif()
  tally_keep_this_architecture(sources)
  if(NOT sources)
    continue()
  endif()
  get_property(library GLOBAL PROPERTY TALLY_TARGET_${folder})
  string(REPLACE "tally_" "unit_" name ${library})
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE tally_test_main ${library})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
                                           UNITY_BUILD_BATCH_SIZE 0)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
foreach(module IN LISTS modules)
  add_test(NAME ${module} COMMAND ${TALLY_PYTEST} ${module} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${module} PROPERTIES ENVIRONMENT TALLY_BUILD=${PROJECT_BINARY_DIR})
endforeach()
