//! A request's path, query string and body, as the named arguments of SQL.

use super::field::Field;
use super::route::Route;
use crate::serve::database::Value;
use crate::serve::problem::Problem;
use axum::extract::RawPathParams;
use axum::http::StatusCode;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

pub type Arguments = Vec<(&'static str, Value)>;

#[derive(Default)]
pub struct Input {
    pub path: Arguments,
    pub given: Arguments,
}

/// An object's members as they were written, repeated names included.
pub struct Members<'a>(Vec<(String, &'a RawValue)>);

impl Input {
    pub fn from_path(route: &Route, path: &RawPathParams) -> Self {
        let value = |wanted| path.iter().find(|(name, _)| *name == wanted).expect("the route matched").1;
        Self { path: route.path_names.iter().map(|&name| (name, value(name).into())).collect(), given: Vec::new() }
    }

    pub fn add_query(&mut self, fields: &[Field], query: &str) -> Result<(), Problem> {
        for (name, text) in form_urlencoded::parse(query.as_bytes()) {
            let field = self.field(fields, &name)?;
            self.given.push((field.name, field.read_text(&text)?));
        }
        Ok(())
    }

    /// No body is the same as `{}`.
    pub fn add_body(&mut self, fields: &[Field], body: &[u8]) -> Result<(), Problem> {
        self.add_members(fields, parse_json(if body.trim_ascii().is_empty() { b"{}" } else { body })?)
    }

    pub fn add_members(&mut self, fields: &[Field], members: Members) -> Result<(), Problem> {
        for (name, json) in members.0 {
            let field = self.field(fields, &name)?;
            self.given.extend(field.read_json(json)?.map(|value| (field.name, value)));
        }
        match fields.iter().find(|field| field.is_required && self.get(field.name).is_none()) {
            Some(missing) => Err(Problem::invalid(missing.name, format!("{} is required", missing.name))),
            None => Ok(()),
        }
    }

    pub fn get(&self, wanted: &str) -> Option<&Value> {
        self.given.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value)
    }

    pub fn take(&mut self, wanted: &str) -> Option<String> {
        match self.given.remove(self.given.iter().position(|(name, _)| *name == wanted)?).1 {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn all(self) -> Arguments {
        [self.path, self.given].concat()
    }

    fn field<'a>(&self, fields: &'a [Field], name: &str) -> Result<&'a Field, Problem> {
        let Some(field) = fields.iter().find(|field| field.name == name) else {
            let (name, known) =
                (name.chars().take(100).collect::<String>(), Vec::from_iter(fields.iter().map(|field| field.name)));
            let hint = if known.is_empty() {
                "There are none here.".into()
            } else {
                format!("The fields are: {}.", known.join(", "))
            };
            return Err(Problem::invalid(&name, format!("unknown field {name:?}")).hint(&hint));
        };
        self.get(name).map_or(Ok(field), |_| Err(Problem::invalid(name, format!("{name} is given twice"))))
    }
}

pub fn parse_json<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Problem> {
    serde_json::from_slice(body).map_err(|error| {
        let place = format!("line {}, column {}", error.line(), error.column());
        let message = match error.is_data() {
            true => format!("the body must have a JSON object at {place}"),
            false => format!("the body is not valid JSON: {error}"),
        };
        Problem::new(StatusCode::UNPROCESSABLE_ENTITY, message)
    })
}

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
