#include "cli/options/server_options.h"

#include "core/error.h"
#include "core/text.h"

namespace tally::cli {

void ServerOptions::declare(Options& options) {
  options.add("--port", "N", "Listen on this port (default: any free one)", [this](const std::string& value) {
    const std::optional<uint64_t> port = parse_unsigned(value, 10);
    if (!port || *port > UINT16_MAX) throw Error(fmt::format("'{}' is not a port", value), "give a number up to 65535");
    address_.port = static_cast<int>(*port);
  });
  options.text("--listen", "ADDRESS", address_.host, "Listen on this address of the machine (default: 127.0.0.1)");
  options.list("--allow-host", "NAME", host_names_, "Accept requests that know this machine by that name");
  options.add("--source-map", "OLD=NEW", "Look under NEW for sources that were compiled under OLD",
              [this](const std::string& value) {
                viewer_.listing.source_map.push_back(annotate::parse_source_mapping(value));
              });
  options.list("--binary", "PATH", viewer_.binaries, "Also look in this file or folder for a trace's binaries");
  options.flag("--intel", viewer_.listing.intel_syntax, "Show x86 assembly in Intel's syntax");
}

}  // namespace tally::cli
