# CPack's settings for scripts/package, whose environment gives TREE (the installed files), VERSION and MACHINE.

include(${CMAKE_CURRENT_LIST_DIR}/package_description.cmake)
set(CPACK_PACKAGE_NAME tally)
set(CPACK_PACKAGE_VERSION $ENV{VERSION})
set(CPACK_PACKAGE_FILE_NAME tally)
set(CPACK_INSTALLED_DIRECTORIES $ENV{TREE} /usr)

string(REPLACE x86_64 amd64 architecture $ENV{MACHINE})
string(REPLACE aarch64 arm64 CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${architecture})
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libc6-dbg, debuginfod")

set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_ARCHITECTURE $ENV{MACHINE})
set(CPACK_RPM_PACKAGE_DESCRIPTION ${CPACK_PACKAGE_DESCRIPTION})
set(CPACK_RPM_PACKAGE_GROUP Development/Tools)
set(CPACK_RPM_PACKAGE_LICENSE "MIT, with libraries under other licences: see /usr/share/doc/tally/licences")
set(CPACK_RPM_PACKAGE_VENDOR ${CPACK_PACKAGE_CONTACT})
set(CPACK_RPM_PACKAGE_AUTOREQPROV OFF)
# rpmbuild would otherwise strip the programs with this machine's tools, and add links named after their build ids.
set(CPACK_RPM_SPEC_MORE_DEFINE "%define __os_install_post %{nil}\n%define _build_id_links none")
# Other packages own these.
foreach(folder lib/cmake lib/pkgconfig share/man share/man/man1 share/bash-completion share/bash-completion/completions
               share/fish share/fish/vendor_completions.d share/zsh share/zsh/vendor-completions)
  list(APPEND CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION /usr/${folder})
endforeach()
