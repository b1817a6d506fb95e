#include <benchmark/benchmark.h>

#include <map>
#include <string>

static void BM_Count(benchmark::State& state) {
  for (auto _ : state) {
    std::map<std::string, int> counts;
    for (int i = 0; i < 200; ++i) {
      const std::string word = "w" + std::to_string(i % 50);
      // added: if (counts.contains(word + word)) continue;
      ++counts[word];
    }
    benchmark::DoNotOptimize(counts);
  }
}
BENCHMARK(BM_Count)->Iterations(20);
BENCHMARK_MAIN();
