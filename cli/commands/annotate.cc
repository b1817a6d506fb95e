#include <algorithm>

#include "cli/options/listing_options.h"
#include "core/error.h"
#include "core/files.h"
#include "core/suggest.h"
#include "core/text.h"
#include "core/trace/container.h"
#include "core/trace/naming.h"

namespace tally::cli {
namespace {

size_t index_of_event(const annotate::Annotation& annotation, const std::string& name) {
  std::vector<std::string> names;
  for (const annotate::AnnotatedEvent& event : annotation.events) {
    if (to_lower(event.name) == to_lower(name)) return names.size();
    names.push_back(event.name);
  }
  throw Error(fmt::format("{} has no event '{}'", annotation.trace, name),
              suggest(name, names, "it has " + join(names, ", ")));
}

class AnnotateCommand final : public Command {
 public:
  Description describe() const override {
    return {.name = "annotate",
            .summary = "Show a function's source and assembly with their costs",
            .details =
                "FUNCTION is a name as reports show it or as call: takes it, or an address; FUNCTION@MODULE chooses\n"
                "a module. With no FILE, the newest trace here is opened. Instructions come from the traced binary,\n"
                "and only if it is unchanged; without it, the trace still gives addresses and lines.\n\n"
                "Exit status: 0, or 2 on an error.",
            .examples = {"tally annotate profile_0001.tally main", "tally annotate --view source Parser::next",
                         "tally annotate run.tally malloc@libc --source-map .=/usr/src/glibc"}};
  }

  void declare(Options& options) override {
    options.positional("FILE", trace_, "The trace");
    options.positional("FUNCTION", function_, "The function to show");
    options.text("-e,--event", "EVENT", event_, "The event that percentages and heat are of (default the first)");
    options.list("--binary", "PATH", binaries_, "A copy of a traced file, or a folder of them; may be repeated");
    flags_.declare(options);
  }

  int run() override {
    if (function_.empty()) {
      if (trace_.empty() || trace_.ends_with(".tally") || trace::is_trace_file(trace_)) {
        throw Error("no function is named", "for example, tally annotate profile_0001.tally main");
      }
      function_ = std::exchange(trace_, trace::newest_trace_name());
    }
    const size_t at = function_.rfind('@');
    const bool names_module = at != std::string::npos && !function_.ends_with("@plt");
    const std::string module = names_module ? function_.substr(at + 1) : "";
    if (names_module) function_.resize(at);

    const annotate::Annotation annotation =
        annotate::Annotator(trace_, flags_.listing(), binaries_).annotation(function_, module);
    annotate::TextOptions text = flags_.text();
    if (!event_.empty()) text.lead_event = index_of_event(annotation, event_);
    flags_.write(annotation, text);
    return 0;
  }

 private:
  std::string trace_;
  std::string function_;
  std::string event_;
  std::vector<std::string> binaries_;
  ListingFlags flags_;
};

}  // namespace

std::unique_ptr<Command> annotate_command() { return std::make_unique<AnnotateCommand>(); }

}  // namespace tally::cli
