tally_library(process USES core)

# The names of system calls come from the kernel headers of the architecture that is being built for.
execute_process(
  COMMAND ${CMAKE_CXX_COMPILER} -x c++ -E -dM -include asm/unistd.h /dev/null
  OUTPUT_VARIABLE macros COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "#define __NR_[a-z0-9_]+" syscalls "${macros}")
list(TRANSFORM syscalls REPLACE "#define __NR_(.*)" "{__NR_\\1, \"\\1\"},")
# These two are bounds of the table.
list(FILTER syscalls EXCLUDE REGEX "__NR_(syscalls|arch_specific_syscall),")
list(SORT syscalls)
list(JOIN syscalls "\n" syscalls)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/syscall_table.inc CONTENT "${syscalls}\n")
