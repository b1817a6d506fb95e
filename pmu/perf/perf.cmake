# pmucheck shares these files, and must not pull in the rest of a unity file with them.
set_source_files_properties(perf/descriptor.cc perf/open_failure.cc perf/records.cc perf/ring.cc
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
