#include <immintrin.h>
#include <stdio.h>

static volatile __m512i step = {1, 2, 3, 4, 5, 6, 7, 8};

int main(void) {
  __m512i sum = _mm512_setzero_si512();
  for (int i = 0; i < 100; ++i) sum = _mm512_mask_add_epi64(sum, (__mmask8)i, sum, step);
  printf("%lld\n", _mm512_reduce_add_epi64(sum));
  return 0;
}
