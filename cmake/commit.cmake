# Puts the commit into the version of a program, as in 0.2.0+3cc629b.
#
# It is written into the program after the link. So a commit compiles nothing, and the build id, by which the translation
# cache tells builds apart, changes only with the code.

set(TALLY_COMMIT_FILE ${PROJECT_BINARY_DIR}/generated/commit)
add_custom_target(
  commit
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DOUTPUT=${TALLY_COMMIT_FILE} -P
          ${CMAKE_CURRENT_LIST_DIR}/write_commit.cmake
  BYPRODUCTS ${TALLY_COMMIT_FILE}
  COMMENT "Reading the commit"
  VERBATIM)

function(tally_stamp_commit target)
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${TALLY_COMMIT_FILE})
  add_custom_command(
    TARGET ${target} POST_BUILD
    COMMAND ${CMAKE_OBJCOPY} --update-section .tally_commit=${TALLY_COMMIT_FILE} $<TARGET_FILE:${target}>
    VERBATIM)
endfunction()
