// Calls that return in odd ways, or never. leave(n) returns n if that is even.
#include <ucontext.h>

#include <csetjmp>
#include <cstdlib>

#define KEPT extern "C" __attribute__((noipa))

std::jmp_buf landing;
ucontext_t main_context, coroutine;

KEPT long leave(long n) {
  if (n == 1 || n == 5) throw 0;
  if (n == 3) std::longjmp(landing, 1);
  if (n == 7) std::exit(0);
  if (n == 8) swapcontext(&coroutine, &main_context);
  return n;
}
KEPT long other(long n) { return n + 100; }
KEPT long in_tail(long n) { return leave(n); }
KEPT long depth(long n) {
  volatile long below = n == 0 ? 0 : depth(n - 1);
  return below + 10;
}

// The handlers lead back to the instruction after the call.
KEPT void catching(long (*function)(long), long n) {
  try {
    function(n);
  } catch (int) {
  }
  asm volatile("nop");
}
KEPT void jumping(long n) {
  if (setjmp(landing) == 0) leave(n);
  asm volatile("nop");
}
KEPT void suspended() { leave(8); }

int main() {
  for (long n = 0; n <= 2; ++n) catching(leave, n);
  jumping(3);
  jumping(4);
  catching(leave, 5);
  catching(other, 5);
  in_tail(6);
  depth(3);

  static char stack[1 << 16];
  getcontext(&coroutine);
  coroutine.uc_stack = {.ss_sp = stack, .ss_size = sizeof stack};
  coroutine.uc_link = &main_context;
  makecontext(&coroutine, suspended, 0);
  swapcontext(&main_context, &coroutine);
  leave(10);
  swapcontext(&main_context, &coroutine);
  leave(7);
}
