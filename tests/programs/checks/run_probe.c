// "run_probe OFFSET ROUNDS" prints what one of pmucheck's probes declares for a round, and runs it. OFFSET is the
// probe's distance from the first. What the program does besides depends only on OFFSET and the length of ROUNDS.
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>

extern const char tally_probes_begin[];

// As pmu::counters::Arguments: the rounds, and then the calls that start and stop the body.
static long arguments[288] = {[1] = SYS_getpid, [4] = SYS_getpid};

int main(int argc, char** argv) {
  if (argc != 3) return 99;
  const long* declaration = (const long*)(tally_probes_begin + atol(argv[1]));
  for (int i = 0; i < 6; ++i) printf("%ld\n", declaration[i]);
  for (const char* digit = argv[2]; *digit != 0; ++digit) arguments[0] = arguments[0] * 10 + (*digit - '0');
  ((void (*)(long*))(declaration + 6))(arguments);
  return 0;
}
