#include "cli/pmucheck/commands.h"

#include <algorithm>

#include "core/error.h"
#include "core/files.h"
#include "core/log.h"
#include "core/text.h"
#include "pmu/counters/perf_machine.h"
#include "pmu/sim/scenarios.h"
#include "virt-checks/examine.h"
#include "virt-checks/output/comparison.h"
#include "virt-checks/output/formats.h"
#include "virt-checks/output/json.h"
#include "virt-checks/rr_version.h"

namespace tally::cli {
namespace {

// --format and -o.
class Destination {
 public:
  void declare(Options& options, std::vector<std::string> formats) {
    formats_ = formats;
    options.choice("--format", "FORMAT", format_, std::move(formats), "By default text, or as the name of FILE ends");
    options.text("-o,--output", "FILE", path_, "Write there instead of to standard output");
  }

  std::string format() const {
    if (!format_.empty()) return format_;
    const std::map<std::string, std::string> by_ending{
        {"json", "json"}, {"xml", "junit"}, {"md", "markdown"}, {"html", "html"}};
    const auto found = by_ending.find(to_lower(path_.substr(std::min(path_.rfind('.'), path_.size() - 1) + 1)));
    return found != by_ending.end() && std::ranges::count(formats_, found->second) != 0 ? found->second : "text";
  }

  std::string set(const checks::Page& page) const {
    if (format() == "markdown") return checks::set_as_markdown(page);
    if (format() == "html") return checks::set_as_html(page);
    return checks::set_as_text(page, is_standard_output() ? Palette::for_descriptor(STDOUT_FILENO) : Palette());
  }

  void write(std::string_view text) const {
    if (is_standard_output()) return write_all(STDOUT_FILENO, text, "to standard output");
    write_file(path_, text);
  }

  bool is_standard_output() const { return path_.empty() || path_ == "-"; }

 private:
  std::vector<std::string> formats_;
  std::string format_;
  std::string path_;
};

class Pmucheck final : public Command {
 public:
  Description describe() const override {
    return {"pmucheck",
            "Tests whether this machine's counters are exact, and whether rr can run",
            "Runs loops with known counts on each allowed CPU, and gives four verdicts: counting\n"
            "(rr's tick event is exact), overflow (its interrupts come in time too), rr (rr will record\n"
            "and replay) and software (tally's own engines, gate and replay will work, with no counter).\n"
            "It lists every blocker, root cause first, and changes no setting.\n\n"
            "'pmucheck compare A.json B.json' sets saved results side by side.\n\n"
            "Exit status: 0 if the required verdict passes, 1 if it fails, 3 if it is undetermined,\n"
            "and 2 for an error.",
            {"pmucheck", "pmucheck --require counting --format junit -o pmu.xml", "pmucheck --require software",
             "pmucheck --cpu-model amd-1a-44 --rr-version 5.8", "pmucheck --thorough -o accuracy.html",
             "pmucheck --simulate xen-zero-counter"}};
  }

  void declare(Options& options) override {
    options.choice("--require", "VERDICT", required_, {"counting", "overflow", "rr", "software"},
                   "What decides the exit status");
    destination_.declare(options, {"text", "json", "junit", "markdown", "html"});
    options.flag("--thorough", plan_.thorough, "Repeat each check ten times, and add an accuracy report");
    options.add("--cpu", "LIST", "Test only these CPUs, such as 0-3,8", [this](const std::string& text) {
      plan_.cpus = parse_cpu_list(text).value_or(std::vector<int>{});
      if (plan_.cpus.empty()) throw Error(fmt::format("--cpu cannot be '{}'", text), "give a list such as 0-3,8");
    });
    options.add("--rr-version", "VERSION", "Judge for this rr, not the one on PATH", [this](const std::string& text) {
      plan_.rr_version = checks::parse_rr_version(text).value_or("");
      if (!plan_.rr_version.empty()) return;
      throw Error(fmt::format("--rr-version cannot be '{}'", text), "give a release such as 5.9.0, or master");
    });
    options.add(
        "--cpu-model", "ID", "Judge a CPU that is not at hand, such as amd-1a-44", [this](const std::string& id) {
          cpu_model_ = host::parse_cpu_id(id);
          if (cpu_model_) return;
          throw Error(
              fmt::format("--cpu-model cannot be '{}'", id),
              "give the vendor, then the family and the model in hexadecimal: intel-6-97, amd-1a-44 or arm-41-d40");
        });
    options.text("--event", "EVENT", event_, "Test this instead of ticks: instructions, branches or rCODE=KIND");
    options.duration("--timeout", time_limit_, "Stop a check after this long (default 10s; 10m if thorough)");
    options.add("--simulate", "NAME", "Test a simulated machine instead of this one",
                [this](const std::string& name) { simulation_ = pmu::sim::find_scenario(name).name; });
    options.flag("--list-simulations", list_simulations_, "List the names for --simulate");
  }

  int run() override {
    if (list_simulations_) return list_simulations();
    const checks::Result result = examine();
    const std::string format = destination_.format();
    destination_.write(format == "json"    ? checks::format_json(result)
                       : format == "junit" ? checks::format_junit(result)
                                           : destination_.set(checks::result_page(result)));
    const checks::Verdict verdict = result.verdicts[result.required];
    // A CI log should show why its step failed.
    if (!destination_.is_standard_output()) log_line(checks::headline(result));
    return verdict == checks::Verdict::pass ? 0 : verdict == checks::Verdict::fail ? 1 : 3;
  }

 private:
  int list_simulations() const {
    std::string text;
    for (const auto& scenario : pmu::sim::all_scenarios()) {
      text += fmt::format("{:<24}{}", scenario.name, scenario.summary);
      if (scenario.blocker)
        text += scenario.blocker->empty() ? " (rr: pass)" : " (rr: fail, " + *scenario.blocker + ")";
      text += '\n';
    }
    destination_.write(text);
    return 0;
  }

  checks::Result examine() const {
    constexpr uint64_t thorough_time_limit = 600'000'000'000;
    if (time_limit_ == 0U) throw Error("--timeout cannot be 0", "give a time such as 30s");
    Progress progress("checking");
    checks::Plan plan = plan_;
    plan.progress = [&](uint64_t done, uint64_t total) { progress.update(done, total); };
    plan.time_limit = time_limit_.value_or(plan.thorough ? thorough_time_limit : plan.time_limit);
    for (const checks::Level level : checks::verdict_levels) {
      if (to_string(level) == required_) plan.required = level;
    }
    if (to_lower(event_) != "ticks") {
      plan.event = [&](const host::Cpu& cpu, const host::CoreGroup& group) {
        return checks::parse_subject(event_, cpu, group);
      };
    }
    if (!simulation_.empty()) return checks::examine_simulation(simulation_, plan, cpu_model_);
    if (plan.rr_version.empty()) plan.rr_version = checks::installed_rr_version();
    if (cpu_model_ && (plan.thorough || plan.event || !plan.cpus.empty())) {
      throw Error("--cpu-model measures nothing", "leave out --thorough, --event and --cpu, or add --simulate");
    }
    if (cpu_model_) return checks::examine_cpu_model(*cpu_model_, plan);
    return checks::examine(*pmu::counters::make_perf_machine(), plan);
  }

  checks::Plan plan_;
  Destination destination_;
  std::string required_ = "rr";
  std::string event_ = "ticks";
  std::string simulation_;
  std::optional<host::CpuId> cpu_model_;
  std::optional<uint64_t> time_limit_;
  bool list_simulations_ = false;
};

class PmucheckCompare final : public Command {
 public:
  Description describe() const override {
    return {"compare",
            "Sets the saved results of several hosts side by side",
            "Each file is the output of 'pmucheck --format json'. The report has each host's blockers,\n"
            "with their causes and remedies, and marks the rows that differ.\n\nExit status: 0, or 2 for an error.",
            {"pmucheck compare laptop.json runner.json", "pmucheck compare a.json b.json c.json -o hosts.html"}};
  }

  void declare(Options& options) override {
    destination_.declare(options, {"text", "json", "markdown", "html"});
    for (size_t i = 0; i < paths_.size(); ++i) {
      options.positional(std::string(1, static_cast<char>('A' + i)), paths_[i], i < 2 ? "A result" : "Another result")
          .required = i < 2;
    }
  }

  int run() override {
    const checks::Comparison comparison =
        checks::compare_results({paths_.begin(), std::find(paths_.begin() + 2, paths_.end(), "")});
    destination_.write(destination_.format() == "json" ? checks::format_json(comparison)
                                                       : destination_.set(checks::comparison_page(comparison)));
    return 0;
  }

 private:
  Destination destination_;
  std::array<std::string, 6> paths_;
};

}  // namespace

std::unique_ptr<Command> pmucheck_command() { return std::make_unique<Pmucheck>(); }
std::unique_ptr<Command> pmucheck_compare_command() { return std::make_unique<PmucheckCompare>(); }

}  // namespace tally::cli
