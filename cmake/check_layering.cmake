# Fails if one of FILES includes a header of a source folder that is not in ALLOWED. The compiler cannot tell,
# because every folder shares one include root, and a header-only use would never reach the linker.

cmake_minimum_required(VERSION 3.25)

set(folders "core/process|core/symbols|core/trace|core|events|pmu|virt-checks|replay|report|api|cli")
foreach(file IN LISTS FILES)
  file(STRINGS ${file} includes REGEX "^#include [\"<](${folders})/")
  foreach(line IN LISTS includes)
    string(REGEX MATCH "[\"<](${folders})/" unused "${line}")
    if(NOT CMAKE_MATCH_1 IN_LIST ALLOWED)
      message(FATAL_ERROR "${file}: ${line}: this folder may not use ${CMAKE_MATCH_1}/ (see docs/architecture.md)")
    endif()
  endforeach()
endforeach()
