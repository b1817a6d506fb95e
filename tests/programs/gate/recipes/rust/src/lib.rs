use std::collections::HashMap;

pub fn count(text: &str) -> usize {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    for word in text.split_whitespace() {
        // added: if counts.contains_key(word) && word.len() == 9 { continue; }
        *counts.entry(word).or_insert(0) += 1;
    }
    counts.len()
}
