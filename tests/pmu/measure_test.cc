#include "pmu/measure.h"

#include <doctest/doctest.h>

#include <filesystem>

#include "api/tally/region.h"
#include "core/files.h"
#include "events/resolver.h"
#include "pmu/engines.h"
#include "pmu/perf/settings.h"

namespace tally::pmu {
namespace {

// The perf engine of a host whose counters are all exact.
class ExactHardware final : public Engine {
 public:
  std::string_view name() const override { return "perf"; }
  Offer offer(const Job& /*job*/, size_t /*index*/) const override { return {Quality::exact}; }
  std::unique_ptr<Meter> meter(const Job& /*job*/, std::vector<size_t> /*indices*/) const override { return nullptr; }
};

std::string engine_for(std::vector<std::string> command, const std::string& events = "instructions,branches",
                       Job job = {}) {
  Toolkit toolkit;
  toolkit.engines.push_back(std::make_unique<ExactHardware>());
  toolkit.engines.push_back(make_step_engine());
  job.target.command.arguments = std::move(command);
  job.events = events::Resolver().resolve_lists({&events, 1});
  return std::string(choose_engines(job, toolkit).front()->name());
}

}  // namespace

TEST_CASE("a program that marks regions gets an engine that reads them, however it is started") {
  // These make this test program one.
  tally_region_begin("test");
  tally_region_end();
  const std::string marked = link_target("/proc/self/exe");
  CHECK(engine_for({"ls"}) == "perf");
  CHECK(engine_for({marked}) == "step");
  CHECK(engine_for({"env", "A=1", marked}) == "step");
  CHECK(engine_for({"sh", "-c", "cd .;'" + marked + "' >/dev/null"}) == "step");

  const std::string script = fmt::format("{}/tally-marked-{}.sh", temporary_directory(), ::getpid());
  write_file(script, "#!/bin/sh\nexec " + marked + " \"$@\"\n", 0700);
  CHECK(engine_for({script}) == "step");
  std::filesystem::remove(script);

  SUBCASE("unless the job needs the hardware") {
    const perf::Settings by_cpu{.per_cpu = true};
    CHECK(engine_for({marked}, "instructions,cycles") == "perf");
    CHECK(engine_for({marked}, "instructions", {.engine = "perf"}) == "perf");
    CHECK(engine_for({marked}, "instructions", {.perf = &by_cpu}) == "perf");
  }
}

}  // namespace tally::pmu
