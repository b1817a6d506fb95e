# pmucheck needs these files, and must not pull in the rest of a unity file with them.
file(GLOB shared CONFIGURE_DEPENDS counters/*.cc sim/*.cc step/stepper.cc step/instruction_*.cc software_counts.cc
     measurement.cc)
set_source_files_properties(${shared} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
