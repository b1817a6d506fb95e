tally_library(events USES core)
set_target_properties(tally_events PROPERTIES LINKER_LANGUAGE CXX)
