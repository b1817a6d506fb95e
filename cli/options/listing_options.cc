#include "cli/options/listing_options.h"

#include "core/files.h"

namespace tally::cli {

void ListingFlags::declare(Options& options) {
  options.choice("--view", "VIEW", view_, {"mixed", "source", "assembly"},
                 "Source and assembly, or one (default mixed)");
  options.choice("--addresses", "FORM", addresses_, {"raw", "relative"},
                 "As the file's symbols have them, or from the function's start (default raw)");
  options.choice("--syntax", "SYNTAX", syntax_, {"att", "intel"}, "Of x86-64 assembly (default att)");
  options.choice("--hints", "WHICH", hints_, {"hot", "all", "none"},
                 "The instructions to give hints for (default hot)");
  options.flag("--bytes", bytes_, "Show each instruction's bytes");
  options.add("--source-map", "OLD=NEW", "Look under NEW for sources that were under OLD; may be repeated",
              [this](const std::string& text) { source_map_.push_back(annotate::parse_source_mapping(text)); });
  options.choice("--format", "FORMAT", format_, {"text", "json"}, "The form of the output (default text)");
  options.text("-o,--output", "FILE", output_, "Where to write (default standard output)");
}

annotate::TextOptions ListingFlags::text() const {
  using Text = annotate::TextOptions;
  Text options{.relative_addresses = addresses_ == "relative", .show_bytes = bytes_};
  if (view_ != "mixed") options.view = view_ == "source" ? Text::View::source : Text::View::assembly;
  if (hints_ != "hot") options.hints = hints_ == "all" ? Text::Hints::all : Text::Hints::none;
  if (output_ == "-") options.palette = Palette::for_descriptor(STDOUT_FILENO);
  return options;
}

void ListingFlags::emit(std::string_view text) const {
  if (output_ == "-") {
    write_all(STDOUT_FILENO, text, "to standard output");
  } else {
    write_file(output_, text);
  }
}

}  // namespace tally::cli
