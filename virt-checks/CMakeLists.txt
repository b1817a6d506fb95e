tally_library(checks USES core core/process events pmu)
