//! A broken input rule, worded as the parts of a Postgres error.

#[derive(Debug, Clone, PartialEq)]
pub struct Invalid {
    pub message: String,
    pub detail: String,
    pub hint: &'static str,
}

impl Invalid {
    pub fn new(message: impl Into<String>, detail: impl Into<String>, hint: &'static str) -> Self {
        Self { message: message.into(), detail: detail.into(), hint }
    }
}

/// Quotes a user's value for a message: on one line, and short however long the value is.
pub fn quoted(value: &str) -> String {
    const SHOWN: usize = 120;
    let mut characters = value.chars().map(|c| if c.is_control() { '?' } else { c });
    let shown: String = characters.by_ref().take(SHOWN).collect();
    let more = if characters.next().is_some() { "..." } else { "" };
    format!("\"{shown}{more}\"")
}
