#include <algorithm>
#include <charconv>

#include "cli/command.h"
#include "cli/options/value_options.h"
#include "core/error.h"
#include "core/files.h"
#include "core/log.h"
#include "core/output_file.h"
#include "core/text.h"
#include "core/trace/naming.h"
#include "report/render.h"

namespace tally::cli {
namespace {

using report::Filter;
using report::Format;
using report::ViewKind;

// `names` are in the order of the enumeration.
template <typename Enum, typename Target>
void add_enum(Options& options, const std::string& option, const std::string& placeholder, Target& target,
              const std::vector<std::string>& names, std::string help) {
  const auto set = [&target, names](const std::string& name) {
    target = static_cast<Enum>(std::ranges::find(names, name) - names.begin());
  };
  options.add(option, placeholder, std::move(help), set).choices = names;
}

double parse_minimum(std::string_view typed) {
  const std::string_view text = trim(typed.substr(0, typed.size() - (typed.ends_with('%') ? 1 : 0)));
  double value = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size() && value >= 0 && value <= 100) return value;
  throw Error(fmt::format("--min-percent cannot be '{}'", typed), "give a number from 0 to 100, such as 0.5");
}

class ReportCommand final : public Command {
 public:
  Description describe() const override {
    return {.name = "report",
            .summary = "Show a trace as a tree, a table or a list, or export it",
            .details =
                "With no FILE, opens the newest trace in this directory. Filters apply in the order given, and\n"
                "percentages are of what they leave. In a NAME, * matches any text, and a function's parameters\n"
                "may be left out.\n\n"
                "Exit status: 0, or 2 on an error.",
            .examples = {"tally report", "tally report --view leaf --by line --limit 20",
                         "tally report --view butterfly --function malloc",
                         "tally report --from 2s --to 3s --hide-kernel --focus parse",
                         "tally report profile_0001.tally --format pprof -o profile.pb.gz"}};
  }

  void declare(Options& options) override {
    options.positional("FILE", path_, "The trace");
    options.text("-o,--output", "FILE", output_, "Write here, and not to standard output");
    add_enum<Format>(options, "-f,--format", "FORMAT", request_.format,
                     {"text", "json", "csv", "folded", "svg", "pprof", "callgrind", "speedscope", "firefox", "html"},
                     "What to write (default text)");
    options.flag("--no-code", no_code_, "Leave source and assembly out of an HTML page");
    options.add("--source-map", "OLD=NEW", "For an HTML page: look under NEW for sources that were under OLD",
                [this](const std::string& text) {
                  request_.listing.source_map.push_back(annotate::parse_source_mapping(text));
                });
    options.list("--binary", "PATH", request_.binaries,
                 "For an HTML page: a copy of a traced file, or a folder of them");
    declare_view(options);
    declare_selection(options);
    declare_filters(options);
  }

  int run() override {
    if (!request_.view.function.empty() && !view_) view_ = ViewKind::butterfly;
    request_.view.kind = view_.value_or(ViewKind::tree);
    request_.shaping.inline_frames = !no_inline_;
    request_.with_code = !no_code_;
    request_.grouping = report::parse_grouping(join(keys_, ","));
    refuse_options_without_effect();
    if (path_.empty()) path_ = trace::newest_trace_name();
    const bool to_file = !output_.empty() && output_ != "-";
    if (!to_file && request_.format == Format::pprof && ::isatty(STDOUT_FILENO) != 0) {
      throw Error("the pprof format is binary, and standard output is a terminal", "add -o profile.pb.gz");
    }
    if (!to_file) request_.style.palette = Palette::for_descriptor(STDOUT_FILENO);

    trace::Reader reader(path_);
    // The file is opened late, so that a bad trace or filter leaves it alone even where it is written in place.
    std::optional<OutputFile> file;
    report::Output out([&](std::string_view text) {
      if (!to_file) return write_all(STDOUT_FILENO, text, "to standard output");
      if (!file) file.emplace(output_);
      file->write(text);
    });
    const report::Remarks remarks = report::render(reader, request_, out);
    out.flush();
    if (file) file->commit();
    for (const std::string& warning : remarks.warnings) log_line("warning: " + warning);
    if (!remarks.source_folders.empty()) {
      log_line("the page holds source code from these folders, which --no-code leaves out:");
      for (const std::string& folder : remarks.source_folders) log_line("  " + folder);
    }
    return 0;
  }

 private:
  void declare_view(Options& options) {
    report::ViewOptions& view = request_.view;
    add_enum<ViewKind>(options, "--view", "VIEW", view_, {"tree", "leaf", "butterfly", "events"},
                       "What to show (default tree)");
    options.list("--by", "KEYS", keys_, "Group by a comma list of: " + join(report::key_names(), ", "));
    options.text("--function", "NAME", view.function, "The centre of the butterfly view");
    options.flag("--invert", view.invert, "Show the tree bottom up: each function, then its callers");
    add_enum<report::SortOrder>(options, "--sort", "ORDER", view.order, {"self", "total", "calls", "name"},
                                "The order of a table");
    add_enum<report::ShownUnit>(options, "--unit", "UNIT", request_.style.unit, {"auto", "percent", "count", "time"},
                                "How text shows figures");
    options.add("--min-percent", "PERCENT", "Leave out what is smaller (default 0.5 in text, 0 for rare events)",
                [this](const std::string& value) { request_.minimum_percent = parse_minimum(value); });
    options.count("-n,--limit", "N", view.limit, "Show at most N rows of a table or list", 1);
  }

  void declare_selection(Options& options) {
    report::Selection& selection = request_.selection;
    options.list("-e,--event", "EVENTS", selection.events, "Show only these events, in this order");
    options.list("--process", "ID|NAME", selection.processes, "Only this process; may repeat");
    options.list("--thread", "ID|NAME", selection.threads, "Only this thread; may repeat");
    options.add("--cpu", "LIST", "Only these CPUs, such as 0-3,8", [&selection](const std::string& value) {
      const std::optional<std::vector<int>> cpus = parse_cpu_list(value);
      if (!cpus || cpus->empty()) throw Error(fmt::format("--cpu cannot be '{}'", value), "give a list such as 0-3,8");
      selection.cpus.insert(selection.cpus.end(), cpus->begin(), cpus->end());
    });
    options.duration("--from", selection.from, "Only from this long after the start");
    options.duration("--to", selection.to, "Only until this long after the start");
    options.add("--region", "NAME", "Only this region of an exact profile",
                [&selection](const std::string& name) { selection.region = name; });
    declare_value_query(options, selection.where, selection.weight);
  }

  void declare_filters(Options& options) {
    const auto add = [&](Filter::Kind kind, std::string help) {
      options.add(fmt::format("--{}", to_string(kind)), takes_pattern(kind) ? "NAME" : "", std::move(help),
                  [this, kind](const std::string& pattern) { request_.shaping.filters.push_back({kind, pattern}); });
    };
    add(Filter::Kind::focus, "Keep only this function and what it calls");
    add(Filter::Kind::hide, "Drop this function and what it calls");
    add(Filter::Kind::merge, "Charge this function to its callers");
    add(Filter::Kind::focus_module, "Like --focus, for a module");
    add(Filter::Kind::hide_module, "Like --hide, for a module");
    add(Filter::Kind::merge_module, "Like --merge, for a module");
    add(Filter::Kind::collapse_recursion, "Show each function once on a path");
    add(Filter::Kind::hide_kernel, "Charge the kernel to the code that entered it");
    add(Filter::Kind::hide_no_debug_info, "Charge code with no debug info to its callers");
    add(Filter::Kind::flatten_system_libraries, "Show only the entry points of system libraries");
    options.flag("--no-inline", no_inline_, "Charge inlined functions to the functions that hold them");
  }

  // An option that was ignored would leave the user with other figures than they asked for.
  void refuse_options_without_effect() const {
    const auto require = [](bool given, bool applies, std::string_view option, std::string_view scope) {
      if (given && !applies) throw Error(fmt::format("{} applies only to {}", option, scope), "leave it out");
    };
    const report::ViewOptions& view = request_.view;
    const Format format = request_.format;
    const bool has_views = format <= Format::csv;
    const bool has_tree = format <= Format::svg && view.kind == ViewKind::tree;
    const bool has_table = view.kind == ViewKind::leaf || view.kind == ViewKind::butterfly;
    const bool has_keys = view.kind != ViewKind::events && format != Format::callgrind && format != Format::html;
    require(no_code_, format == Format::html, "--no-code", "html");
    const bool has_code = format == Format::html && !no_code_;
    require(!request_.listing.source_map.empty(), has_code, "--source-map", "html with code");
    require(!request_.binaries.empty(), has_code, "--binary", "html with code");
    require(view.kind != ViewKind::tree, has_views, "--view " + std::string(to_string(view.kind)),
            "text, json and csv");
    require(!view.function.empty(), view.kind == ViewKind::butterfly, "--function", "the butterfly view");
    require(view.invert, has_tree, "--invert", "the tree view, as text, json, csv, folded or svg");
    require(view.order.has_value(), has_table, "--sort", "the leaf and butterfly views");
    require(view.limit.has_value(), view.kind != ViewKind::tree, "--limit", "the leaf, butterfly and events views");
    require(request_.minimum_percent.has_value(), has_tree || has_table || format == Format::html, "--min-percent",
            "trees and tables, as text, json, csv, folded, svg or html");
    require(request_.style.unit != report::ShownUnit::automatic,
            format == Format::text && view.kind != ViewKind::events, "--unit", "trees and tables as text");
    require(!keys_.empty(), has_keys, "--by", "trees, tables and exports other than callgrind and html");
    const bool only_threads = std::ranges::all_of(request_.grouping.groups, [](report::Key key) {
      return key == report::Key::thread || key == report::Key::process;
    });
    require(!only_threads, format <= Format::pprof, "--by " + join(keys_, ","),
            "text, json, csv, folded, svg and pprof");
  }

  std::string path_;
  std::string output_;
  std::vector<std::string> keys_;
  std::optional<ViewKind> view_;
  bool no_inline_ = false;
  bool no_code_ = false;
  report::Request request_;
};

}  // namespace

std::unique_ptr<Command> report_command() { return std::make_unique<ReportCommand>(); }

}  // namespace tally::cli
