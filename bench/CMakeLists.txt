# Each .cc file here is a program that a benchmark script needs. They are built on request: see docs/benchmarks.md.

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_custom_target(bench_programs)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(bench_${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(bench_${name} PRIVATE tally_cli)
  set_target_properties(bench_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(bench_programs bench_${name})
endforeach()
