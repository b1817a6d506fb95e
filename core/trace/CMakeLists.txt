tally_library(trace USES core)
