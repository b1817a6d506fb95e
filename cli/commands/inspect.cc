#include "cli/options/listing_options.h"
#include "core/error.h"

namespace tally::cli {
namespace {

class InspectCommand final : public Command {
 public:
  Description describe() const override {
    return {.name = "inspect",
            .summary = "List a program's symbols, disassemble a function or dump a variable",
            .details =
                "Needs no trace, and runs nothing. With no NAME, lists the file's code, data, imports and labels.\n"
                "NAME is a function, a variable or an address. The file may be for x86-64 or AArch64.\n\n"
                "Exit status: 0, or 2 on an error.",
            .examples = {"tally inspect ./app", "tally inspect ./app --filter parse",
                         "tally inspect ./app main --hints all"}};
  }

  void declare(Options& options) override {
    options.positional("ELF", path_, "A program or a shared library").required = true;
    options.positional("NAME", name_, "The function or variable to show");
    options.text("--filter", "TEXT", filter_, "List only the names that hold this text");
    flags_.declare(options);
  }

  int run() override {
    if (!name_.empty() && !filter_.empty())
      throw Error("--filter applies to the list of symbols", "leave it out, or the name");
    annotate::Inspector inspector(path_, flags_.listing());
    if (name_.empty()) {
      flags_.write(inspector.symbol_lists(filter_), flags_.text());
    } else {
      flags_.write(inspector.inspection(name_), flags_.text());
    }
    return 0;
  }

 private:
  std::string path_;
  std::string name_;
  std::string filter_;
  ListingFlags flags_;
};

}  // namespace

std::unique_ptr<Command> inspect_command() { return std::make_unique<InspectCommand>(); }

}  // namespace tally::cli
