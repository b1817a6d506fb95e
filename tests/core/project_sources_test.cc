#include "core/project_sources.h"

#include <doctest/doctest.h>

namespace tally {
namespace {

TEST_CASE("a project owns its source wherever it was built, and not its compiler's or its dependencies'") {
  const ProjectSources project("/home/me/vendor/app");
  const auto owns = [&](const char* function, const char* file) { return project.owns("/tmp/app", function, file); };
  for (const char* file : {"/home/me/vendor/app/a.cc", "/usr/src/app/a.cc", "/builds/7/src/lib.rs", "./src/a.c"}) {
    CHECK_MESSAGE(owns("f", file), file);
  }
  for (const char* file :
       {"", "/usr/include/c++/12/vector", "/usr/bin/../lib/gcc/x86_64-linux-gnu/12/../../../../include/stdio.h",
        "/rustc/1f/library/core/src/lib.rs", "/root/.cargo/registry/src/x/serde/lib.rs",
        "/home/me/vendor/app/vendor/z/z.c", "/home/me/vendor/app/build/_deps/fmt/core.h"}) {
    CHECK_MESSAGE(!owns("f", file), file);
  }
  CHECK(!project.owns("/usr/lib/x86_64-linux-gnu/libc.so.6", "malloc", "./malloc/malloc.c"));

  CHECK(owns("ex.Count", "ex/w.go"));
  CHECK(owns("example.com/app/src/log.Print", "/app/src/log/log.go"));
  CHECK(owns("example.com/app/src/internal/x.F", "/app/src/internal/x/x.go"));
  CHECK(!owns("strings.ToLower", "/opt/go1.22/src/strings/strings.go"));
  CHECK(!owns("runtime.mapassign", "runtime/map.go"));
  CHECK(!owns("aeshashbody", "/opt/go/src/runtime/asm_amd64.s"));
  CHECK(!owns("github.com/x/y.F", "github.com/x/y@v1.2.0/f.go"));

  CHECK(project.owns("[jit]", "JS:*count /app/work.js:2:20", ""));
  CHECK(project.owns("[jit]", "py::count:/app/work.py", ""));
  CHECK(!project.owns("[jit]", "JS:*parse /app/node_modules/x/i.js:1:1", ""));
  CHECK(!project.owns("[jit]", "JS:~require node:internal/modules/helpers:174:31", ""));
}

}  // namespace
}  // namespace tally
