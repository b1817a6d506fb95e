// Prints the instructions and conditional branches that PAPI finds in 1,000,000 more rounds of a loop.
#include <papi.h>

#include "counter.h"

int main(void) {
  int set = PAPI_NULL;
  EXPECT(PAPI_library_init(PAPI_VER_CURRENT), PAPI_VER_CURRENT);
  EXPECT(PAPI_create_eventset(&set), PAPI_OK);
  EXPECT(PAPI_add_event(set, PAPI_TOT_INS), PAPI_OK);
  EXPECT(PAPI_add_event(set, PAPI_BR_CN), PAPI_OK);
  long long counts[3][2];
  for (volatile int i = 0; i < 3; ++i) {
    EXPECT(PAPI_start(set), PAPI_OK);
    spin(1 + 1000000L * i);
    EXPECT(PAPI_stop(set, counts[i]), PAPI_OK);
  }
  printf("%lld %lld\n", counts[2][0] - counts[1][0], counts[2][1] - counts[1][1]);
}
