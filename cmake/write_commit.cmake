# Writes what follows the version number, and leaves the file alone if that is as before. See commit.cmake.
#
#     cmake -DSOURCE=CHECKOUT -DOUTPUT=FILE -P cmake/write_commit.cmake

cmake_minimum_required(VERSION 3.25)

# git archive puts the commit here.
set(commit "$Format:%H$")
# Without this test, a copy inside another project's repository would take that project's commit.
if(EXISTS ${SOURCE}/.git)
  set(git git --no-optional-locks -C ${SOURCE})
  execute_process(COMMAND ${git} rev-parse HEAD OUTPUT_VARIABLE commit)
  execute_process(COMMAND ${git} status --porcelain --untracked-files=no OUTPUT_VARIABLE changes)
endif()

if(commit MATCHES "^[0-9a-f]+")
  string(SUBSTRING "+${commit}" 0 8 suffix)
  if(changes)
    string(APPEND suffix .modified)
  endif()
endif()

set(section_size 32)  # of commit_suffix in core/version.cc
string(REPEAT " " ${section_size} padding)
string(SUBSTRING "${suffix}${padding}" 0 ${section_size} text)
file(WRITE ${OUTPUT}.new "${text}")
file(COPY_FILE ${OUTPUT}.new ${OUTPUT} ONLY_IF_DIFFERENT)
