tally_library(events USES core)
set_target_properties(tally_events PROPERTIES LINKER_LANGUAGE CXX)
target_link_libraries(tally_events PRIVATE pfm)

# pmucheck is small and static. It takes only the files that it uses, so none may share an object with libpfm's callers.
set_target_properties(tally_events PROPERTIES UNITY_BUILD OFF)

file(GLOB data_files CONFIGURE_DEPENDS data/*)
foreach(file IN LISTS data_files)
  cmake_path(GET file STEM name)
  tally_embed(tally_events ${name} ${file})
endforeach()
