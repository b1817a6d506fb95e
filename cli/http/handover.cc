// Loading the HTTP library, and OpenSSL with it, takes longer than many a whole `tally stat`. So tally has these
// stand-ins for the rest of this folder, and they start the command again in tally-http, which is tally with the rest.

#include <unistd.h>

#include "cli/options/server_options.h"
#include "cli/remote/remote_options.h"
#include "core/error.h"
#include "core/files.h"
#include "core/process/own_limits.h"
#include "core/process/subprocess.h"

namespace tally::cli {
namespace {

[[noreturn]] void become_tally_http() {
  const std::string program = process::program_beside_own("tally-http");
  std::string words = read_file("/proc/self/cmdline");
  std::vector<char*> arguments;
  for (size_t start = 0; start < words.size(); start = words.find('\0', start) + 1) arguments.push_back(&words[start]);
  arguments.push_back(nullptr);
  process::restore_inherited_limits();
  ::execv(program.c_str(), arguments.data());
  throw os_error(errno, "run " + program, "this command needs tally-http in the same folder as tally: copy it there");
}

}  // namespace

void ServerOptions::serve(const std::function<void(web::Library&)>& /*fill*/, const web::Handler& /*recording*/) const {
  become_tally_http();
}

int remote::RemoteOptions::record(const std::string& /*path*/) const { become_tally_http(); }

}  // namespace tally::cli
