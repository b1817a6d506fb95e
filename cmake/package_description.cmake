# What all packages say of themselves.

set(CPACK_PACKAGE_CONTACT "The Tally developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Counts what programs do, exactly")
set(CPACK_PACKAGE_DESCRIPTION "tally counts and profiles instructions, branches and rare events exactly, with or
without hardware counters. pmucheck tests whether a machine's counters are fit
for that, and for rr.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
