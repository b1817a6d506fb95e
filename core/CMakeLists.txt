find_package(nlohmann_json REQUIRED)

tally_library(core EXCLUDE "/core/(process|symbols|trace)/")
target_link_libraries(tally_core PUBLIC nlohmann_json::nlohmann_json Threads::Threads)
set_source_files_properties(version.cc PROPERTIES COMPILE_DEFINITIONS TALLY_VERSION="${PROJECT_VERSION}")
set_source_files_properties(fmt_library.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
