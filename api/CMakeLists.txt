# The library is static, so that a program which calls it still runs where Tally is not installed.
tally_library(api)
set_target_properties(tally_api PROPERTIES OUTPUT_NAME tally-control POSITION_INDEPENDENT_CODE ON
                                           C_VISIBILITY_PRESET hidden ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_compile_definitions(tally_api PRIVATE _GNU_SOURCE)
if(TALLY_SANITIZE)
  target_compile_options(tally_api PRIVATE -fno-sanitize=all)  # users' programs have no sanitizer runtime
endif()

# The package files find the rest from their own place, so an installed tree can be moved.
set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tally)
set(pkgconfig_folder ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(name tally.pc tally-region.pc tally-config.cmake)
  configure_file(package/${name}.in ${name} @ONLY)
endforeach()
include(CMakePackageConfigHelpers)
write_basic_package_version_file(tally-config-version.cmake COMPATIBILITY AnyNewerVersion)

set(made ${CMAKE_CURRENT_BINARY_DIR})
install(TARGETS tally_api)
install(DIRECTORY tally TYPE INCLUDE)
install(FILES ${made}/tally.pc ${made}/tally-region.pc DESTINATION ${pkgconfig_folder})
install(FILES ${made}/tally-config.cmake ${made}/tally-config-version.cmake DESTINATION ${cmake_folder})
