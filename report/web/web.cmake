# The server is a library of its own, so that only tally-http loads the HTTP library.
get_target_property(sources tally_report SOURCES)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_LIST_DIR}/server.cc)
set_property(TARGET tally_report PROPERTY SOURCES ${sources})
add_library(tally_web_server STATIC web/server.cc)
pkg_check_modules(HTTPLIB REQUIRED IMPORTED_TARGET GLOBAL cpp-httplib)
target_link_libraries(tally_web_server PUBLIC tally_report PkgConfig::HTTPLIB)
tally_link(tally_report z)

set(web ${CMAKE_CURRENT_LIST_DIR})
set(page ${CMAKE_CURRENT_BINARY_DIR}/page.html)
file(GLOB_RECURSE page_parts CONFIGURE_DEPENDS ${web}/app/*.js ${web}/style/*.css)
add_custom_command(
  OUTPUT ${page}
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${web} -DOUTPUT=${page} -P ${web}/tools/bundle.cmake
  DEPENDS ${page_parts} ${web}/page.html ${web}/tools/bundle.cmake
  COMMENT "Bundling the viewer"
  VERBATIM)
tally_embed(tally_report viewer_page ${page})
