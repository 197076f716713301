//! A set of JSON Pointers (RFC 6901) as a tree, so that each level of an envelope is read once for all of them.

use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::collections::BTreeMap;

const MAX_DEPTH: usize = 16;
const ENVELOPE_KEYS: [&str; 7] = ["id", "type", "schema_version", "created_at", "livemode", "state_version", "data"];

/// Each node's children by name. The root is first, and a parent comes before its children.
pub struct Pointers(Vec<BTreeMap<String, usize>>);

impl Default for Pointers {
    fn default() -> Self {
        Self(vec![BTreeMap::new()])
    }
}

impl Pointers {
    /// Returns the pointer's place in what `find` returns.
    pub fn add(&mut self, pointer: &str) -> Result<usize, String> {
        let names: Vec<_> = pointer.split('/').collect();
        if !names[0].is_empty() || names.get(1).is_some_and(|name| !ENVELOPE_KEYS.contains(name)) {
            let keys = ENVELOPE_KEYS.join(", /");
            return Err(format!("\"{pointer}\" is not a pointer into the envelope. One starts with /{keys}."));
        }
        if pointer.split('~').skip(1).any(|rest| !rest.starts_with(['0', '1'])) {
            return Err(format!("In \"{pointer}\", write \"~\" as \"~0\" and a key's \"/\" as \"~1\"."));
        }
        if names.len() > MAX_DEPTH + 1 {
            return Err(format!("\"{pointer}\" has more than {MAX_DEPTH} levels."));
        }
        Ok(names[1..].iter().fold(0, |parent, name| {
            let next = self.0.len();
            let child = *self.0[parent].entry(name.replace("~1", "/").replace("~0", "~")).or_insert(next);
            self.0.resize_with(next.max(child + 1), BTreeMap::new);
            child
        }))
    }

    /// The JSON text at each pointer.
    pub fn find<'a>(&self, json: &'a str) -> Vec<Option<&'a str>> {
        let mut values = vec![None; self.0.len()];
        values[0] = Some(json);
        for (node, children) in self.0.iter().enumerate().filter(|(_, children)| !children.is_empty()) {
            if let Some(json) = values[node].filter(|json| json.starts_with(['{', '['])) {
                let level = Level { children, values: &mut values };
                serde_json::Deserializer::from_str(json).deserialize_any(level).expect("events are stored as JSON");
            }
        }
        values
    }
}

struct Level<'a, 'json> {
    children: &'a BTreeMap<String, usize>,
    values: &'a mut [Option<&'json str>],
}

impl<'json> Level<'_, 'json> {
    fn note(&mut self, name: &str, value: &'json RawValue) {
        if let Some(&child) = self.children.get(name) {
            self.values[child] = Some(value.get());
        }
    }
}

impl<'json> Visitor<'json> for Level<'_, 'json> {
    type Value = ();

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'json>>(mut self, mut object: A) -> Result<(), A::Error> {
        while let Some((key, value)) = object.next_entry::<&RawValue, _>()? {
            // Half a surrogate pair is JSON but not text, so no pointer names such a key.
            let name = match key.get() {
                escaped if escaped.contains('\\') => serde_json::from_str(escaped).ok().map(Cow::Owned),
                plain => Some(Cow::Borrowed(super::unquoted(plain))),
            };
            name.inspect(|name| self.note(name, value));
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'json>>(mut self, mut array: A) -> Result<(), A::Error> {
        let mut index = 0_usize;
        while let Some(value) = array.next_element()? {
            self.note(&index.to_string(), value);
            index += 1;
        }
        Ok(())
    }
}
