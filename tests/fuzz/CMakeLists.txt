# Each NAME_fuzzer.cc becomes fuzz_NAME. With TALLY_FUZZ that is a fuzzer, and otherwise it runs the files that it is
# given, which is how the tests use it. docs/fuzzing.md has more.

add_library(tally_fuzz_support STATIC target.cc)
target_link_libraries(tally_fuzz_support PUBLIC tally_core)
target_compile_definitions(tally_fuzz_support PUBLIC TALLY_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests")
if(TALLY_FUZZ)
  target_link_options(tally_fuzz_support INTERFACE -fsanitize=fuzzer)
else()
  target_sources(tally_fuzz_support PRIVATE driver.cc)
endif()

set(libraries_of_trace tally_report tally_replay)
set(libraries_of_perf_data tally_pmu)
set(libraries_of_unwind tally_symbols)
set(libraries_of_gdb tally_replay)
set(libraries_of_syntax tally_pmu)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_fuzzer*.cc)
tally_keep_this_architecture(sources)
foreach(source IN LISTS sources)
  string(REGEX REPLACE "_fuzzer.*" "" name ${source})
  add_executable(fuzz_${name} ${source})
  target_link_libraries(fuzz_${name} PRIVATE tally_fuzz_support ${libraries_of_${name}})
  set_target_properties(fuzz_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} UNITY_BUILD OFF)
endforeach()

if(TALLY_FUZZ AND TARGET fuzz_trace)
  # libFuzzer's table of functions keeps the viewer's routes in the program. Nothing calls them, so the HTTP server
  # that they use need not be built.
  target_link_options(fuzz_trace PRIVATE LINKER:--unresolved-symbols=ignore-all)
endif()
