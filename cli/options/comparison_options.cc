#include "cli/options/comparison_options.h"

#include "core/error.h"
#include "core/files.h"
#include "core/text.h"

namespace tally::cli {
namespace {

constexpr size_t default_changed_rows = 10;

void add_limit(const std::string& value, report::diff::Rules& rules) {
  using report::diff::Limit;
  const size_t equals = value.rfind('=');
  const std::optional<Limit> limit = Limit::parse(std::string_view(value).substr(equals + 1));
  if (!limit) throw Error(fmt::format("--fail-above cannot be '{}'", value), Limit::forms);
  if (equals == std::string::npos) {
    rules.limit = limit;
  } else {
    rules.limit_by_event.insert_or_assign(std::string(trim(std::string_view(value).substr(0, equals))), *limit);
  }
}

}  // namespace

void ComparisonOptions::declare(Options& options, std::vector<std::string> formats) {
  options.add("--fail-above", "[EVENT=]LIMIT", "Fail if a count grows by more than this: 0.5% or 1000. May repeat",
              [this](const std::string& value) { add_limit(value, rules); });
  options.count("--top", "N", top, "Show N functions and N lines; 0 shows all (default 10; all in JSON)");
  options.choice("--format", "FORMAT", format, std::move(formats), "What to write");
  options.text("-o,--output", "FILE", output, "Write there, and not to standard output");
}

size_t ComparisonOptions::rows() const {
  const size_t wanted = top.value_or(format == "json" ? 0 : default_changed_rows);
  return wanted == 0 ? SIZE_MAX : wanted;
}

Palette ComparisonOptions::palette() const {
  return output == "-" ? Palette::for_descriptor(STDOUT_FILENO) : Palette();
}

void ComparisonOptions::write(std::string_view text) const {
  if (output == "-") return write_all(STDOUT_FILENO, text, "to standard output");
  write_file(output, text);
}

}  // namespace tally::cli
