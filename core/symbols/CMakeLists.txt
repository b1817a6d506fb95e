pkg_check_modules(SYMBOLS_LIBRARIES REQUIRED IMPORTED_TARGET libdw libelf libdeflate libzstd liblzma)
find_library(TALLY_LIBIBERTY iberty REQUIRED)

tally_library(symbols USES core)
target_link_libraries(tally_symbols PRIVATE PkgConfig::SYMBOLS_LIBRARIES ${TALLY_LIBIBERTY} ${CMAKE_DL_LIBS})
