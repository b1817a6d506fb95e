if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(left_out EXCLUDE "/pmu/(translate|virtual)/")
endif()
tally_library(pmu USES core core/process core/symbols core/trace events ${left_out})

# An engine with libraries of its own says so in a .cmake file.
file(GLOB parts CONFIGURE_DEPENDS */*.cmake)
foreach(part IN LISTS parts)
  include(${part})
endforeach()
