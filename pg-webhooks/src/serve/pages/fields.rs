//! The names and values of a query string or a form, in order.

use crate::serve::database::Value;

#[derive(Clone, Default)]
pub struct Fields(pub Vec<(String, String)>);

impl Fields {
    pub fn parse(encoded: &[u8]) -> Self {
        Self(form_urlencoded::parse(encoded).into_owned().collect())
    }

    pub fn add(&mut self, name: &str, value: impl ToString) {
        self.0.push((name.into(), value.to_string()));
    }

    /// Replaces the field. An empty value only removes it.
    pub fn set(&mut self, name: &str, value: &str) {
        self.0.retain(|(other, _)| other != name);
        if !value.is_empty() {
            self.add(name, value);
        }
    }

    pub fn all(&self, name: &str) -> Vec<&str> {
        self.0.iter().filter(|(other, _)| other == name).map(|(_, value)| value.as_str()).collect()
    }

    /// Without the spaces around it, and empty if it is missing.
    pub fn get(&self, name: &str) -> &str {
        self.all(name).first().map_or("", |value| value.trim())
    }

    pub fn has(&self, name: &str) -> bool {
        !self.get(name).is_empty()
    }

    /// The rows of two repeated fields, but for blank ones.
    pub fn pairs(&self, left: &str, right: &str) -> Vec<(&str, &str)> {
        let pairs = self.all(left).into_iter().map(str::trim).zip(self.all(right).into_iter().map(str::trim));
        pairs.filter(|pair| *pair != ("", "")).collect()
    }

    /// Those that are filled in, for the SQL parameters of the same names.
    pub fn arguments(&self, names: &[&'static str]) -> Vec<(&'static str, Value)> {
        names.iter().filter(|name| self.has(name)).map(|name| (*name, self.get(name).into())).collect()
    }

    /// With its `?`, if there are any fields.
    pub fn query_string(&self) -> String {
        let encoded = form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish();
        if encoded.is_empty() { encoded } else { format!("?{encoded}") }
    }
}
