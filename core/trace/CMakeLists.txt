find_program(TALLY_CAPNP capnp REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
set(schema ${generated}/core/trace/trace.capnp)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${schema}.h ${schema}.c++
  COMMAND ${TALLY_CAPNP} compile --src-prefix=${PROJECT_SOURCE_DIR} -oc++:${generated}
          ${CMAKE_CURRENT_SOURCE_DIR}/trace.capnp
  DEPENDS trace.capnp
  COMMENT "Compiling the trace schema"
  VERBATIM)
add_custom_target(trace_schema DEPENDS ${schema}.h)
add_dependencies(generated_headers trace_schema)

tally_library(trace USES core)
add_dependencies(tally_trace trace_schema)
target_sources(tally_trace PRIVATE ${schema}.h ${schema}.c++)
tally_link(tally_trace capnp kj zstd z)
