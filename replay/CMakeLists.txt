set(uses core core/process core/symbols core/trace events pmu)
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  # The subfolders need the translate engine.
  tally_library(replay FLAT USES ${uses})
  return()
endif()

set(generated ${PROJECT_BINARY_DIR}/generated)
set(schema ${generated}/replay/log/recording.capnp)
add_custom_command(
  OUTPUT ${schema}.h ${schema}.c++
  COMMAND ${TALLY_CAPNP} compile --src-prefix=${PROJECT_SOURCE_DIR} -oc++:${generated}
          ${CMAKE_CURRENT_SOURCE_DIR}/log/recording.capnp
  DEPENDS log/recording.capnp
  COMMENT "Compiling the recording schema"
  VERBATIM)
add_custom_target(recording_schema DEPENDS ${schema}.h)
add_dependencies(generated_headers recording_schema)

tally_library(replay USES ${uses} EXCLUDE "/buffer/x86_64/handler.cc")
include(buffer/buffer.cmake)
add_dependencies(tally_replay recording_schema)
target_sources(tally_replay PRIVATE ${schema}.h ${schema}.c++)
# The kernel's own headers for terminals and files clash with the C library's.
set_source_files_properties(syscalls/controls.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
