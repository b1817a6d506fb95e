if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  tally_link(tally_pmu Zydis)
endif()
