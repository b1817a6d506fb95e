# pmucheck is one static file. It takes our archives without the libraries that they bring along, so a use of one of
# those fails the link; --gc-sections drops the rest of each unity object first. What it shares with tally's commands
# is an archive of its own, so that it builds without them.

set(shared execute.cc options/options.cc pmucheck/commands.cc)
add_library(tally_pmucheck STATIC ${shared})
target_link_libraries(tally_pmucheck PUBLIC tally_checks)

get_target_property(sources tally_cli SOURCES)
list(TRANSFORM shared PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
list(REMOVE_ITEM sources ${shared})
set_property(TARGET tally_cli PROPERTY SOURCES ${sources})
target_link_libraries(tally_cli PUBLIC tally_pmucheck)

add_executable(pmucheck pmucheck_main.cc)
target_include_directories(pmucheck PRIVATE ${PROJECT_SOURCE_DIR})
if(TALLY_SANITIZE)
  # The sanitizers keep every global alive, and cannot be linked statically.
  target_link_libraries(pmucheck PRIVATE tally_pmucheck)
else()
  foreach(library pmucheck checks pmu events process core)
    add_dependencies(pmucheck tally_${library})
    target_link_libraries(pmucheck PRIVATE $<TARGET_FILE:tally_${library}>)
  endforeach()
  target_link_options(pmucheck PRIVATE -static -s)
endif()
install(TARGETS pmucheck)
