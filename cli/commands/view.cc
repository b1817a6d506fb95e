#include "cli/options/server_options.h"
#include "core/trace/naming.h"

namespace tally::cli {
namespace {

class ViewCommand final : public Command {
 public:
  Description describe() const override {
    return {.name = "view",
            .summary = "Explore traces and ELF files in a browser",
            .details =
                "Serves the viewer and prints its address, which holds a token that every request needs. Any "
                "two of the traces can be compared. With no file, opens the newest trace in this directory.\n\n"
                "The server listens on loopback unless told otherwise. To use it from another machine, make an "
                "SSH tunnel to its port. For one file that needs no server, use 'tally report --format html'."
                "\n\nExit status: 0 once it is stopped, or 2 on an error.",
            .examples = {"tally view", "tally view old.tally new.tally", "tally view --port 7000 ./program"}};
  }

  void declare(Options& options) override {
    options.list("FILE", "FILE", paths_, "Traces, or ELF files to inspect").repeats = true;
    server_.declare(options);
  }

  int run() override {
    if (paths_.empty()) paths_.push_back(trace::newest_trace_name());
    server_.serve([&](web::Library& library) {
      for (const std::string& path : paths_) library.add_file(path);
    });
    return 0;
  }

 private:
  std::vector<std::string> paths_;
  ServerOptions server_;
};

}  // namespace

std::unique_ptr<Command> view_command() { return std::make_unique<ViewCommand>(); }

}  // namespace tally::cli
