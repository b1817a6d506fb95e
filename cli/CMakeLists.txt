tally_library(cli EXCLUDE "_main\\.cc$|/cli/(http|standalone)/[^/]+$"
              USES core core/process core/symbols core/trace events pmu virt-checks replay report api)

file(GLOB commands CONFIGURE_DEPENDS commands/*.cc)
foreach(file IN LISTS commands)
  cmake_path(GET file STEM name)
  string(APPEND declarations "std::unique_ptr<Command> ${name}_command();\n")
  string(APPEND additions "  commands.push_back(${name}_command());\n")
endforeach()
configure_file(all_commands.cc.in ${PROJECT_BINARY_DIR}/generated/all_commands.cc @ONLY)
target_sources(tally_cli PRIVATE ${PROJECT_BINARY_DIR}/generated/all_commands.cc)

add_executable(tally tally_main.cc)
target_link_libraries(tally PRIVATE tally_cli)
# Start-up is part of each measurement's cost. At a fixed address, the tables of libpfm and Capstone need no relocation.
if(NOT TALLY_SANITIZE)
  target_link_options(tally PRIVATE -no-pie -static-libstdc++ -static-libgcc)
endif()
install(TARGETS tally)

# A folder with libraries or programs of its own says so in a .cmake file.
file(GLOB parts CONFIGURE_DEPENDS */*.cmake)
foreach(part IN LISTS parts)
  include(${part})
endforeach()

foreach(program tally tally-http pmucheck)
  tally_stamp_commit(${program})
endforeach()
