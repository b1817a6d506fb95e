pkg_check_modules(HTTP_CLIENT REQUIRED IMPORTED_TARGET GLOBAL cpp-httplib)
target_link_libraries(tally_cli PRIVATE PkgConfig::HTTP_CLIENT)
# The HTTP library's header brings OpenSSL's macros with it.
set_source_files_properties(remote/client.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
