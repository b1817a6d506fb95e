# One library per source folder, and the means to embed data files in one.

# All that scripts/lint needs to have built.
add_custom_target(generated_headers)

# tally_library(NAME [FLAT] [USES folder...] [EXCLUDE regex])
#
# Builds tally_NAME from the sources of the current folder and, unless FLAT, its subfolders. USES lists the folders
# whose headers it may include: they are linked, and an include of any other folder fails the build. A file named
# *_x86_64.* or *_aarch64.* is built for that architecture only.
function(tally_library name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "FLAT" "EXCLUDE" "USES")
  if(ARG_FLAT)
    file(GLOB files CONFIGURE_DEPENDS *.cc *.c *.S *.h)
  else()
    file(GLOB_RECURSE files CONFIGURE_DEPENDS *.cc *.c *.S *.h)
  endif()
  tally_keep_this_architecture(files)
  if(ARG_EXCLUDE)
    list(FILTER files EXCLUDE REGEX "${ARG_EXCLUDE}")
  endif()

  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set_property(GLOBAL PROPERTY TALLY_TARGET_${folder} tally_${name})
  set(stamp ${CMAKE_CURRENT_BINARY_DIR}/layering.stamp)
  add_custom_command(
    OUTPUT ${stamp}
    COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" "-DALLOWED=${folder};${ARG_USES}" -P
            ${PROJECT_SOURCE_DIR}/cmake/check_layering.cmake
    COMMAND ${CMAKE_COMMAND} -E touch ${stamp}
    DEPENDS ${files}
    COMMENT "Checking the includes of ${folder}/"
    VERBATIM)
  # As a step of the library itself, it would make each library wait for all those that it uses.
  add_custom_target(layering_${name} DEPENDS ${stamp})

  add_library(tally_${name} STATIC ${files})
  add_dependencies(tally_${name} layering_${name})
  tally_join_by_folder(tally_${name} ${files})
  target_include_directories(tally_${name} PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/generated)
  foreach(used IN LISTS ARG_USES)
    get_property(target GLOBAL PROPERTY TALLY_TARGET_${used})
    target_link_libraries(tally_${name} PUBLIC ${target})
  endforeach()
endfunction()

# tally_link(TARGET NAME...)
#
# Links system libraries, each before those that it needs. It takes the static archive where there is one, since loading
# them all would cost tally's start several milliseconds.
function(tally_link target)
  foreach(name IN LISTS ARGN)
    find_library(TALLY_LIBRARY_${name} NAMES lib${name}.a ${name} REQUIRED)
    target_link_libraries(${target} PRIVATE ${TALLY_LIBRARY_${name}})
  endforeach()
endfunction()

# In a unity build each large subfolder is one translation unit, and the rest of the library is another. Unlike batches
# of a fixed size, these stay the same when a file is added, so the other units stay in ccache.
function(tally_join_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(file IN LISTS ARGN)
    file(RELATIVE_PATH path ${CMAKE_CURRENT_SOURCE_DIR} ${file})
    set(group rest)
    if(path MATCHES "^([^/]+)/")
      file(GLOB_RECURSE neighbours ${CMAKE_MATCH_1}/*.cc)
      list(LENGTH neighbours count)
      if(count GREATER_EQUAL 10)
        set(group ${CMAKE_MATCH_1})
      endif()
    endif()
    set_source_files_properties(${file} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

function(tally_keep_this_architecture list_name)
  set(others x86_64 aarch64)
  list(REMOVE_ITEM others ${CMAKE_SYSTEM_PROCESSOR})
  foreach(other IN LISTS others)
    list(FILTER ${list_name} EXCLUDE REGEX "_${other}(_test)?\\.[A-Za-z]+$")
  endforeach()
  set(${list_name} ${${list_name}} PARENT_SCOPE)
endfunction()

# tally_embed(TARGET NAME FILE)
#
# Adds FILE's bytes to TARGET as tally::embedded::NAME(), declared in "embedded/NAME.h".
function(tally_embed target name file)
  cmake_path(ABSOLUTE_PATH file)
  set(stem ${PROJECT_BINARY_DIR}/generated/embedded/${name})
  configure_file(${PROJECT_SOURCE_DIR}/cmake/embedded.h.in ${stem}.h @ONLY)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/embedded.s.in ${stem}.s @ONLY)
  set_source_files_properties(${stem}.s PROPERTIES OBJECT_DEPENDS ${file})
  target_sources(${target} PRIVATE ${stem}.s)
endfunction()
