# The HTTP library's header brings OpenSSL's macros with it.
set_source_files_properties(remote/client.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
