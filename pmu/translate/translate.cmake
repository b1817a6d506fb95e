if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  find_library(TALLY_ZYDIS Zydis REQUIRED)
  target_link_libraries(tally_pmu PUBLIC ${TALLY_ZYDIS})
  # Debian has Zydis as a shared library only, so a static program must be able to leave this file out.
  set_source_files_properties(translate/decoder_zydis.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()
