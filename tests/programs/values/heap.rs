// Makes 50 boxes of 1,234 bytes, and calls scale(-1, "abc", 9).
use std::hint::black_box;

#[inline(never)]
#[no_mangle]
pub fn scale(first: i32, text: &str, last: u8) -> i64 {
    first as i64 * text.len() as i64 * last as i64
}

fn main() {
    for _ in 0..50 {
        black_box(Box::new([1u8; 1234]));
    }
    black_box(scale(black_box(-1), black_box("abc"), black_box(9)));
}
