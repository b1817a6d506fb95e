if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  find_library(TALLY_ZYDIS Zydis REQUIRED)
  target_link_libraries(tally_pmu PRIVATE ${TALLY_ZYDIS})
endif()
