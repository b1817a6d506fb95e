// Three closures of one function, which are called 1, 2 and 3 times.
use std::hint::black_box;

#[inline(never)]
fn repeat(times: u64, closure: &dyn Fn(u64) -> u64) -> u64 {
    (0..times).map(black_box(closure)).sum()
}

fn main() {
    black_box(repeat(1, &|x| x * 7) + repeat(2, &|x| x / 5) + repeat(3, &|x| x ^ 9));
}
