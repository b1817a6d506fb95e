// Two lines of one function call the same routine of the C library, and a third runs inlined templates.
#include <cstring>
#include <numeric>
#include <vector>

#ifndef LONGER
#define LONGER 0
#endif
#ifndef FEWER
#define FEWER 0
#endif
#ifndef LAST
#define LAST 0
#endif

static char text[4096];
static volatile size_t sink;
static size_t (*volatile measure)(const char*) = strlen;

__attribute__((noipa)) static void work(const std::vector<long>& numbers) {
  for (int i = 0; i < 100; ++i) {
    sink = measure(text + 4000);                                         // short
    sink = measure(text + 4000 - LONGER);                                // long
    sink = std::accumulate(numbers.begin(), numbers.end() - FEWER, 0L);  // inlined
  }
}

__attribute__((noipa)) static void finish() {
  sink = 0;
  measure(text + 4000 - LAST);  // tail call
}

int main() {
  memset(text, 'x', sizeof text - 1);
  work(std::vector<long>(1000));
  finish();
}
