//! The start of a response, made safe to store: readable, bounded, and free of header values.

use memchr::memmem;
use zeroize::Zeroizing;

pub const MAX_BYTES: usize = 1024;
const MASK: &[u8] = b"********";
/// A shorter piece of a value tells nothing, and would match ordinary text.
const SHORTEST_PIECE: usize = 6;
/// A shorter value is a version or a flag, and masking it would garble ordinary text.
const SHORTEST_VALUE: usize = 8;
const STRETCH: usize = size_of::<u64>();

/// The forms in which a receiver might echo what we sent in confidence.
#[derive(Default)]
pub struct Masks {
    forms: Vec<Zeroizing<String>>,
    /// Every stretch of a value, sorted. They show an echo that is shortened, or escaped in some other way.
    stretches: Zeroizing<Vec<u64>>,
}

impl Masks {
    pub fn add(&mut self, value: &str) {
        if value.chars().count() >= SHORTEST_VALUE {
            self.add_however_short(value);
        }
    }

    pub fn add_however_short(&mut self, value: &str) {
        // "Bearer abc" is often echoed without its first word.
        let credential = value.split_once(' ').map(|(_, rest)| rest).filter(|rest| rest.len() >= SHORTEST_PIECE);
        for text in [value].into_iter().chain(credential) {
            let json = serde_json::to_string(text).expect("a string is valid JSON");
            let escaped = &json[1..json.len() - 1];
            let in_url = url::form_urlencoded::byte_serialize(text.as_bytes()).collect();
            for form in [text.to_owned(), escaped.to_owned(), escaped.replace('/', "\\/"), in_url].map(Zeroizing::new) {
                if !self.forms.contains(&form) {
                    self.forms.push(form);
                }
            }
        }
        self.stretches.extend(value.split(' ').flat_map(|word| stretches(word.as_bytes())));
        self.stretches.sort_unstable();
    }

    fn hide_forms(&self, body: &[u8], hidden: &mut [bool]) {
        for form in forms([self]) {
            for start in memmem::find_iter(body, form) {
                hidden[start..start + form.len()].fill(true);
            }
            // The body may have been cut off in the middle of a value.
            let longest = form.len().min(body.len() + 1);
            if let Some(length) = (SHORTEST_PIECE..longest).rfind(|&length| body.ends_with(&form[..length])) {
                hidden[body.len() - length..].fill(true);
            }
        }
    }

    fn hide_stretches(&self, body: &[u8], hidden: &mut [bool]) {
        if self.stretches.is_empty() {
            return;
        }
        for (start, stretch) in stretches(body).enumerate().take(MAX_BYTES) {
            if self.stretches.binary_search(&stretch).is_ok() {
                hidden[start..start + STRETCH].fill(true);
            }
        }
    }
}

/// How much of a body to keep so that a value crossing the excerpt's end is seen whole.
pub fn bytes_needed<'a>(masks: impl IntoIterator<Item = &'a Masks>) -> usize {
    MAX_BYTES + forms(masks).map(<[u8]>::len).fold(4, usize::max)
}

pub fn of<'a>(body: &[u8], masks: impl IntoIterator<Item = &'a Masks>) -> Option<String> {
    if body.is_empty() {
        return None;
    }
    let mut hidden = vec![false; body.len()];
    for masks in masks {
        masks.hide_forms(body, &mut hidden);
        masks.hide_stretches(body, &mut hidden);
    }
    Some(shown(body, &hidden))
}

/// The words are ours, so one that is also part of a value is no echo.
pub fn of_error<'a>(error: &str, masks: impl IntoIterator<Item = &'a Masks>) -> String {
    let mut hidden = vec![false; error.len()];
    masks.into_iter().for_each(|masks| masks.hide_forms(error.as_bytes(), &mut hidden));
    shown(error.as_bytes(), &hidden)
}

fn shown(body: &[u8], hidden: &[bool]) -> String {
    // Past the limit only the rest of a character is taken, and it is then cut as a whole.
    let mut masked = Vec::new();
    for (at, &byte) in body.iter().enumerate().take(MAX_BYTES + 3) {
        if !hidden[at] {
            masked.push(byte);
        } else if at == 0 || !hidden[at - 1] {
            masked.extend_from_slice(MASK);
        }
    }
    let unreadable = |c: char| c.is_control() && !c.is_ascii_whitespace();
    let mut text = String::from_utf8_lossy(&masked).replace(unreadable, "\u{fffd}");
    text.truncate(text.floor_char_boundary(MAX_BYTES));
    text
}

fn stretches(text: &[u8]) -> impl Iterator<Item = u64> {
    text.array_windows::<STRETCH>().map(|bytes| u64::from_ne_bytes(*bytes))
}

fn forms<'a>(masks: impl IntoIterator<Item = &'a Masks>) -> impl Iterator<Item = &'a [u8]> {
    masks.into_iter().flat_map(|masks| &masks.forms).map(|form| form.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_character_at_the_limit_is_dropped_whole() {
        let body = format!("{}😀", "a".repeat(MAX_BYTES - 3));
        assert_eq!(of(body.as_bytes(), []).unwrap(), "a".repeat(MAX_BYTES - 3));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_bytes_give_short_storable_text(body in prop::collection::vec(any::<u8>(), 1..1500)) {
            let excerpt = of(&body, []).unwrap();
            prop_assert!(excerpt.len() <= MAX_BYTES && !excerpt.contains('\0'));
        }

        #[test]
        fn an_echo_is_masked_wherever_it_falls(offset in 0..1100_usize, kept in 6..=12_usize) {
            let mut masks = Masks::default();
            masks.add("Bearer ZZZZZZZZZZZZ");
            let body = format!("{}{}", "a".repeat(offset), "Z".repeat(kept));
            prop_assert!(!of(body.as_bytes(), [&masks]).unwrap().contains('Z'));
        }
    }
}
