// Keeps the standalone programs from loading any of the host's libraries. Each would bring the host's glibc into a
// process that has its own linked in, and two versions of it corrupt each other's state.

#include <nss.h>

#include "cli/standalone/debuginfod.h"

namespace tally::cli {

// The linker's --wrap sends each call of dlopen() and dlsym() here, OpenSSL's too.
void* open_library(const char* name, int flags) asm("__wrap_dlopen");
void* find_in_library(void* library, const char* name) asm("__wrap_dlsym");

void* open_library(const char* name, int /*flags*/) {
  static char debuginfod;
  return name != nullptr && std::string_view(name) == "libdebuginfod.so.1" ? &debuginfod : nullptr;
}

void* find_in_library(void* /*library*/, const char* name) { return debuginfod_function(name); }

namespace {

// These two sources of host names are built into glibc. Any other in /etc/nsswitch.conf is a library.
// The linker cannot see this, and still warns of getaddrinfo().
[[gnu::constructor]] void use_built_in_name_services() { ::__nss_configure_lookup("hosts", "files dns"); }

}  // namespace
}  // namespace tally::cli
