//! Indents and colours JSON. It changes only the space between tokens, where a parser would round long numbers,
//! rewrite escapes and drop repeated keys.

use maud::{Markup, html};

/// Longer text is shown as it is.
const MOST_BYTES: usize = 128 << 10;
const DEEPEST_INDENT: usize = 16;

pub fn indented(json: &str) -> Markup {
    if json.len() > MOST_BYTES {
        return html! { (json) };
    }
    let tokens = tokens(json);
    let (mut depth, mut pieces) = (0_usize, Vec::new());
    for (position, token) in tokens.iter().enumerate() {
        let before = position.checked_sub(1).map_or("", |before| tokens[before]);
        let (has_opened, closes) = (matches!(before, "{" | "["), matches!(*token, "}" | "]"));
        depth = (depth + usize::from(has_opened)).saturating_sub(closes.into());
        let space = match before {
            _ if before == "," || has_opened != closes => format!("\n{}", "  ".repeat(depth.min(DEEPEST_INDENT))),
            ":" => " ".into(),
            _ => String::new(),
        };
        let class = match token.as_bytes()[0] {
            b'"' if tokens.get(position + 1) == Some(&":") => None,
            b'"' => Some("string"),
            b'{' | b'}' | b'[' | b']' | b',' | b':' => None,
            _ => Some("literal"),
        };
        pieces.push((space, class, token));
    }
    html! {
        @for (space, class, token) in pieces {
            (space) @if let Some(class) = class { span class=(class) { (token) } } @else { (token) }
        }
    }
}

fn tokens(json: &str) -> Vec<&str> {
    let (mut tokens, mut rest) = (Vec::new(), json.trim_ascii_start());
    while !rest.is_empty() {
        let length = if let Some(string) = rest.strip_prefix('"') {
            let mut is_escaped = false;
            let end = string.bytes().position(|byte| {
                let ends = byte == b'"' && !is_escaped;
                is_escaped = byte == b'\\' && !is_escaped;
                ends
            });
            end.map_or(rest.len(), |end| end + 2)
        } else {
            rest.find(|next: char| "{}[],:\"".contains(next) || next.is_ascii_whitespace()).unwrap_or(rest.len()).max(1)
        };
        tokens.push(&rest[..length]);
        rest = rest[length..].trim_ascii_start();
    }
    tokens
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_space_between_tokens_changes() {
        let shown = indented(r#"{"a" :[1.10,{ }],"a":"é, \\\"<"}"#).into_string();
        let expected = r#"{
  "a": [
    <span class="literal">1.10</span>,
    {}
  ],
  "a": <span class="string">"é, \\\"&lt;"</span>
}"#;
        assert_eq!(shown.replace("&quot;", "\""), expected);
    }
}
