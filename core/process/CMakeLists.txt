tally_library(process USES core)
