fn main() {
    println!("{}", words::count(&"one two three ".repeat(2000)));
}
