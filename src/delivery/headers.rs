//! The rules for an endpoint's custom headers.

use crate::invalid::{Invalid, quoted};
use http::HeaderName;
use serde::Serialize;
use serde_json::Value;

const MAX_HEADERS: usize = 20;
const MAX_NAME: usize = 128;
const MAX_VALUE: usize = 2000;
const HINT: &str = "Give an object of names and values, such as {\"Authorization\": \"Bearer abc\"}.";
const RESERVED: [&str; 14] = [
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "expect",
    "host",
    "http2-settings",
    "keep-alive",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "user-agent",
];

#[derive(Serialize)]
pub struct Header {
    pub name: String,
    /// `None` asks to keep the stored value.
    pub value: Option<String>,
}

pub fn parse(json: &str, reserved_prefix: &str) -> Result<Vec<Header>, Invalid> {
    let invalid = |detail: String| Invalid::new("invalid custom headers", detail, HINT);
    let Ok(Value::Object(object)) = serde_json::from_str(json) else {
        return Err(invalid("They must be a JSON object of strings.".into()));
    };
    if object.len() > MAX_HEADERS {
        return Err(invalid(format!("There are {} headers, and the limit is {MAX_HEADERS}.", object.len())));
    }
    let mut headers: Vec<Header> = Vec::new();
    for (name, value) in &object {
        let name = name.trim_matches(' ');
        // A whole "Name: value" line may have been pasted as the name.
        let shown = quoted(name.split_inclusive([':', ' ']).next().unwrap_or_default());
        let invalid = |detail| Invalid::new(format!("invalid custom header {shown}"), detail, HINT);
        check_name(name, reserved_prefix)
            .map_err(|detail| Invalid { hint: "Leave the header out, or give it another name.", ..invalid(detail) })?;
        if headers.iter().any(|header| header.name.eq_ignore_ascii_case(name)) {
            return Err(invalid("Names must be unique without regard to case.".into()));
        }
        headers.push(Header { name: name.to_owned(), value: parse_value(value).map_err(invalid)? });
    }
    Ok(headers)
}

fn check_name(name: &str, reserved_prefix: &str) -> Result<(), String> {
    if name.len() > MAX_NAME {
        return Err(format!("The name is longer than the limit of {MAX_NAME} characters."));
    }
    let Ok(folded) = HeaderName::try_from(name) else {
        return Err("A name must be an HTTP token: letters, digits and !#$%&'*+-.^_`|~ only.".into());
    };
    if RESERVED.contains(&folded.as_str()) {
        return Err("The name is reserved: the sender sets it, or it controls the connection.".into());
    }
    if folded.as_str().starts_with(&reserved_prefix.to_ascii_lowercase()) {
        return Err(format!("Names that start with the profile's prefix \"{reserved_prefix}\" are reserved."));
    }
    Ok(())
}

fn parse_value(value: &Value) -> Result<Option<String>, String> {
    let text = match value {
        Value::Null => "",
        Value::String(text) => text.trim_matches(' '),
        _ => return Err("The value must be a string.".into()),
    };
    if text.chars().nth(MAX_VALUE).is_some() {
        return Err(format!("The value is longer than the limit of {MAX_VALUE} characters."));
    }
    if text.contains(char::is_control) {
        return Err("The value must not contain a line break or another control character.".into());
    }
    Ok((!text.is_empty()).then(|| text.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use http::HeaderValue;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn whatever_is_accepted_can_be_sent(
            object in prop::collection::btree_map("[a-cA-C]-?[a-c]|[a-bA-B :é-]{0,3}", "[a é\r\n\0\x7f]{0,3}", 0..3)
        ) {
            for header in parse(&serde_json::to_string(&object).unwrap(), "A-").unwrap_or_default() {
                let name = HeaderName::try_from(header.name);
                prop_assert!(name.is_ok_and(|name| !name.as_str().starts_with("a-")));
                prop_assert!(header.value.is_none_or(|value| HeaderValue::from_bytes(value.as_bytes()).is_ok()));
            }
        }
    }
}
