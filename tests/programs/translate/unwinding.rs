use std::{panic, sync::mpsc, thread};

fn main() {
    let (sender, receiver) = mpsc::sync_channel(4);
    let producer = thread::spawn(move || (0..1000u64).for_each(|n| sender.send(n).unwrap()));
    let sum: u64 = receiver.iter().sum();
    producer.join().unwrap();
    panic::set_hook(Box::new(|_| {}));
    let unwound = panic::catch_unwind(|| assert_eq!(sum, 0)).is_err();
    println!("{sum} {unwound}");
}
