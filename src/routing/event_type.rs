//! Event type names, and the patterns that subscribe to them. Both match without regard to case.

use crate::invalid::{Invalid, quoted};

const MAX_LENGTH: usize = 255;
const OUR_FAMILY: &str = "webhook.";

/// A type that an application may emit or define.
pub fn parse(text: &str) -> Result<&str, Invalid> {
    let name = text.trim();
    let invalid = |detail| {
        let hint = "Give a name such as \"order.paid\".";
        Invalid::new(format!("invalid event type {}", quoted(name)), detail, hint)
    };
    check_name(name).map_err(invalid)?;
    if is_ours(name) {
        return Err(invalid(format!("Types that start with \"{OUR_FAMILY}\" are sent only by the extension.")));
    }
    Ok(name)
}

pub fn parse_pattern(text: &str) -> Result<&str, Invalid> {
    let pattern = text.trim();
    if pattern != "*" {
        check_name(pattern.strip_suffix(".*").unwrap_or(pattern)).map_err(|detail| {
            let hint = "Give a type such as \"order.paid\", a family such as \"order.*\", or \"*\".";
            Invalid::new(format!("invalid event pattern {}", quoted(pattern)), detail, hint)
        })?;
    }
    Ok(pattern)
}

/// The form in which names and patterns are compared.
pub fn fold(name: &str) -> String {
    name.to_lowercase()
}

/// Every pattern that matches the type, so that routing is an index lookup for each.
pub fn matching_patterns(name: &str) -> Vec<String> {
    let folded = fold(name);
    let families = folded.match_indices('.').map(|(dot, _)| format!("{}.*", &folded[..dot]));
    families.chain([folded.clone()]).chain((!is_ours(name)).then(|| "*".to_owned())).collect()
}

pub fn is_ours(name: &str) -> bool {
    name.get(..OUR_FAMILY.len()).is_some_and(|start| start.eq_ignore_ascii_case(OUR_FAMILY))
}

pub fn is_name_character(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-' | ':' | '/')
}

fn check_name(name: &str) -> Result<(), String> {
    if name.len() > MAX_LENGTH {
        return Err(format!("It is longer than the limit of {MAX_LENGTH} bytes."));
    }
    if !name.split('.').all(|word| !word.is_empty() && word.chars().all(is_name_character)) {
        return Err("A type is words of letters, digits, \"_\", \"-\", \":\" and \"/\", joined by dots.".into());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_matches_itself_its_families_and_everything() {
        assert_eq!(matching_patterns("A.b.C"), ["a.*", "a.b.*", "a.b.c", "*"]);
    }

    #[test]
    fn everything_leaves_out_our_own_events() {
        assert_eq!(matching_patterns("webhook.test"), ["webhook.*", "webhook.test"]);
    }

    #[test]
    fn a_star_stands_only_for_a_whole_family() {
        for pattern in ["", "order*", "*.paid", "a.*.b", ".*", "a..b", "a b"] {
            assert!(parse_pattern(pattern).is_err(), "{pattern}");
        }
    }
}
