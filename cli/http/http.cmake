# tally-http runs the commands that speak HTTP: handover.cc says why. The lab's guest has no network, and goes without.
add_library(tally_handover OBJECT http/handover.cc)
target_link_libraries(tally_handover PUBLIC tally_cli)
target_link_libraries(tally PRIVATE tally_handover)

add_executable(tally-http tally_main.cc http/client.cc http/record.cc http/serve.cc)
target_link_libraries(tally-http PRIVATE tally_cli tally_web_server)
# The HTTP library's header brings OpenSSL's macros with it.
set_source_files_properties(http/client.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
install(TARGETS tally-http)
if(NOT CMAKE_CROSSCOMPILING)
  add_dependencies(tally tally-http)
endif()
