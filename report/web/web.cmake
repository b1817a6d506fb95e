pkg_check_modules(HTTPLIB REQUIRED IMPORTED_TARGET GLOBAL cpp-httplib)
target_link_libraries(tally_report PUBLIC PkgConfig::HTTPLIB z)
# The HTTP library's header brings OpenSSL's macros with it.
set_source_files_properties(web/server.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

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
