tally_library(report EXCLUDE "/node_modules/" USES core core/symbols core/trace)

# A folder with libraries or embedded files of its own says so in a .cmake file.
file(GLOB parts CONFIGURE_DEPENDS */*.cmake)
foreach(part IN LISTS parts)
  include(${part})
endforeach()
