tally_library(events USES core)
set_target_properties(tally_events PROPERTIES LINKER_LANGUAGE CXX)
tally_link(tally_events pfm)

file(GLOB data_files CONFIGURE_DEPENDS data/*)
foreach(file IN LISTS data_files)
  cmake_path(GET file STEM name)
  tally_embed(tally_events ${name} ${file})
endforeach()
