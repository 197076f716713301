//! Finding a name in a text.

/// Whether the text has the name as a whole word. An empty one stands for any.
pub fn mentions(text: &str, name: &str) -> bool {
    let is_whole = |(at, _)| !text[..at].ends_with(is_letter) && !text[at + name.len()..].starts_with(is_letter);
    name.is_empty() || text.match_indices(name).any(is_whole)
}

pub fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c| !is_letter(c)).filter(|word| !word.is_empty()).map(str::to_owned)
}

fn is_letter(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}
