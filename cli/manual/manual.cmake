# The man pages and completions are written by a program of this build, so a cross build has none.
if(NOT CMAKE_CROSSCOMPILING)
  add_executable(tally_manual manual/manual_main.cc)
  target_link_libraries(tally_manual PRIVATE tally_handover)
  set_target_properties(tally_manual PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

  set(share ${PROJECT_BINARY_DIR}/share)
  add_custom_command(
    OUTPUT ${share}/man/man1/tally.1
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${share}
    COMMAND tally_manual ${share}
    DEPENDS tally_manual
    COMMENT "Writing the man pages and completions"
    VERBATIM)
  add_custom_target(manual ALL DEPENDS ${share}/man/man1/tally.1)

  install(DIRECTORY ${share}/man/ TYPE MAN)
  install(DIRECTORY ${share}/bash-completion ${share}/zsh ${share}/fish TYPE DATA)
endif()
