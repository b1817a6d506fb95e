tally_library(symbols USES core)
tally_link(tally_symbols dw elf deflate zstd lzma z iberty)
target_link_libraries(tally_symbols PRIVATE ${CMAKE_DL_LIBS})
