#include "core/symbols/elf/debuginfod.h"

#include <dlfcn.h>

#include <cstdlib>
#include <memory>

#include "core/error.h"
#include "core/files.h"
#include "core/log.h"

namespace tally::symbols {
namespace {

// The library is loaded on demand: with curl and TLS behind it, linking it would slow the start of every command.
template <typename Function>
Function* client_function(const char* name) {
  static void* const library = ::dlopen("libdebuginfod.so.1", RTLD_LAZY);
  void* function = library != nullptr ? ::dlsym(library, name) : nullptr;
  if (function == nullptr) throw Error("DEBUGINFOD_URLS is set, but libdebuginfod1 is not installed");
  return reinterpret_cast<Function*>(function);
}

template <typename... Arguments>
std::optional<std::string> query_servers(const char* query, const std::string& build_id, Arguments... arguments) {
  if (build_id.empty() || !environment_value("DEBUGINFOD_URLS")) return std::nullopt;
  const std::unique_ptr<void, void (*)(void*)> client(client_function<void*()>("debuginfod_begin")(),
                                                      client_function<void(void*)>("debuginfod_end"));
  if (!client) return std::nullopt;
  explain("asking debuginfod for build id {}", build_id);
  char* path = nullptr;
  // A length of 0 says that the build id is in hexadecimal.
  const Fd file(client_function<int(void*, const char*, int, Arguments..., char**)>(query)(
      client.get(), build_id.c_str(), 0, arguments..., &path));
  const std::unique_ptr<char, void (*)(void*)> owner(path, std::free);
  if (!file || path == nullptr) return std::nullopt;
  return path;
}

}  // namespace

std::optional<std::string> download_debug_file(const std::string& build_id) {
  return query_servers("debuginfod_find_debuginfo", build_id);
}

std::optional<std::string> download_source(const std::string& build_id, const std::string& source_path) {
  if (!source_path.starts_with('/')) return std::nullopt;
  return query_servers("debuginfod_find_source", build_id, source_path.c_str());
}

}  // namespace tally::symbols
