#include "cli/options/comparison_options.h"
#include "cli/options/replayable_options.h"
#include "core/files.h"

namespace tally::cli {
namespace {

class DivergeCommand final : public Command {
 public:
  Description describe() const override {
    return {.name = "diverge",
            .summary = "Find where two recordings of one program part ways",
            .details =
                "Finds the first branch that goes one way in A and another in B, and shows its source line, both "
                "stacks, and the last input that differed. Threads are compared one by one, so another schedule is "
                "in itself no difference.\n\n"
                "The exit status is 0 if they take the same path, 1 if they differ, 2 for an error, and 3 if they "
                "are of different programs.",
            .examples = {"tally diverge good.tally bad.tally"}};
  }

  void declare(Options& options) override {
    options.positional("A", first_, "A recording, made with 'tally record --replayable'").required = true;
    options.positional("B", second_, "Another of the same program").required = true;
  }

  int run() override {
    return showing_divergence([&] {
      const replay::Comparison comparison = replay::find_divergence(first_, second_);
      write_all(STDOUT_FILENO, comparison.text, "to standard output");
      if (comparison.verdict == replay::Comparison::not_comparable) return status_not_comparable;
      return comparison.verdict == replay::Comparison::same ? 0 : 1;
    });
  }

 private:
  std::string first_;
  std::string second_;
};

}  // namespace

std::unique_ptr<Command> diverge_command() { return std::make_unique<DivergeCommand>(); }

}  // namespace tally::cli
