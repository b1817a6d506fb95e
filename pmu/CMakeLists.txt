tally_library(pmu USES core core/process core/symbols core/trace events)

# An engine with libraries of its own says so in a .cmake file.
file(GLOB parts CONFIGURE_DEPENDS */*.cmake)
foreach(part IN LISTS parts)
  include(${part})
endforeach()
