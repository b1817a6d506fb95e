# Language level, warnings and the tools that speed up a build.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# No NDEBUG: an assertion that fires is better than a wrong number.
foreach(language C CXX)
  set(CMAKE_${language}_FLAGS_RELEASE "-O2")
  set(CMAKE_${language}_FLAGS_DEV "-O1")
endforeach()

add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wno-missing-field-initializers
                    -ffunction-sections -fdata-sections)
# GCC 12 raises these inside std::string and std::optional once they are inlined (GCC bugs 105329 and 80635).
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict>
                    $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-maybe-uninitialized>)
# The translation cache tells builds apart by their id.
add_link_options(-Wl,--gc-sections -Wl,--as-needed -Wl,--build-id)
if(CMAKE_UNITY_BUILD)
  # A unity file names its sources in full. Without this, assertions would put the checkout's path into the programs,
  # and ccache could not share objects between checkouts.
  add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
  # There each source looks like a header, and sees the private names of those before it.
  add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage;-Wno-shadow;-Wshadow=local>")
endif()
if(TALLY_WERROR)
  add_compile_options(-Werror)
endif()
if(TALLY_SANITIZE)
  add_compile_options(-g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()
if(TALLY_FUZZ)
  # The containers' own assertions see an index that is past the size, and still within the allocation.
  add_compile_options(-fsanitize=fuzzer-no-link -D_GLIBCXX_ASSERTIONS
                      "$<$<COMPILE_LANGUAGE:CXX>:SHELL:-include ${PROJECT_SOURCE_DIR}/scripts/lib/tidy_prelude.h>")
endif()

find_program(TALLY_CCACHE ccache)
if(TALLY_CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${TALLY_CCACHE})
endif()
find_program(TALLY_MOLD mold)
if(TALLY_MOLD AND CMAKE_BUILD_TYPE STREQUAL "Dev" AND NOT CMAKE_CROSSCOMPILING)
  add_link_options(-fuse-ld=mold)
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
