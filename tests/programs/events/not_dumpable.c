// Clears its dumpable flag, as programs that hold secrets do. Then it and a child each call rare() 5 times.
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rare.h"

int main(void) {
  REQUIRE(prctl(PR_SET_DUMPABLE, 0) == 0);
  const pid_t child = fork();
  repeat(5);
  REQUIRE(prctl(PR_GET_DUMPABLE) == 0);
  int status = 0;
  if (child != 0) wait(&status);
  return status != 0;
}
