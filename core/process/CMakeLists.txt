tally_library(process USES core)
set_target_properties(tally_process PROPERTIES LINKER_LANGUAGE CXX)
