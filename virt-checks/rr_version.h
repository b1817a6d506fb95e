// Which rr the verdict is about, and where it would run.
#pragma once

#include <span>

#include "core/host/cpu.h"
#include "events/rr_release.h"

namespace tally::checks {

// "5.9.0" from "5.9.0", "v5.9.0" or "rr version 5.9.0-12-gabc"; "master" from itself. Nothing if there is no version.
std::optional<std::string> parse_rr_version(std::string_view text);
// Of the rr on PATH; empty if there is none, or it does not answer.
std::string installed_rr_version();
// The release of a version. With none it is the newest that knows the CPU, and master only if no release does.
events::RrRelease release_to_judge(const std::string& version, const host::Cpu& cpu);
// Those of the allowed CPUs among which a release chooses the one that it records on.
std::vector<int> cpus_for_rr(const host::Cpu& cpu, std::span<const int> allowed, events::RrRelease release);

}  // namespace tally::checks
