//! A statement and its parameters. Only the program's own text becomes SQL: values are always bound.

use bytes::BytesMut;
use std::error::Error;
use std::fmt::Write;
use tokio_postgres::types::{Format, IsNull, ToSql, Type, to_sql_checked};

#[derive(Clone)]
pub struct Query {
    sql: String,
    parameters: Vec<(&'static str, Value)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    /// Postgres reads it as whatever type the statement wants, as it does a quoted literal.
    Text(String),
    /// A `text[]`, which spares long values the quoting.
    Texts(Vec<Option<String>>),
}

impl Query {
    /// Each row must be one text, as after `json`.
    pub fn new(sql: &'static str) -> Self {
        Self { sql: sql.into(), parameters: Vec::new() }
    }

    /// Gives the value of the next `$n`. If Postgres cannot read it, the problem's field is `name`.
    pub fn bind(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        self.parameters.push((name, value.into()));
        self
    }

    pub fn push(mut self, sql: &'static str) -> Self {
        self.sql.push_str(sql);
        self
    }

    /// Appends the next `$n`, and binds it.
    pub fn push_value(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        write!(self.sql, "${}", self.parameters.len() + 1).expect("a string takes anything");
        self.bind(name, value)
    }

    /// `SELECT * FROM webhooks.function(name => value, ...) AS r`. A value that is not a row is the column `r`.
    pub fn call(function: &'static str, arguments: impl IntoIterator<Item = (&'static str, Value)>) -> Self {
        let mut query = Self::new("SELECT * FROM webhooks.").push(function).push("(");
        for (position, (name, value)) in arguments.into_iter().enumerate() {
            query = query.push(if position == 0 { "" } else { ", " }).push(name).push(" => ").push_value(name, value);
        }
        query.push(") AS r")
    }

    /// Keeps only these columns.
    pub fn columns(mut self, names: impl IntoIterator<Item = &'static str>) -> Self {
        self.sql = format!("SELECT {} FROM ({}) AS q", Vec::from_iter(names).join(", "), self.sql);
        self
    }

    /// Makes each row a JSON object, with times in RFC 3339 and intervals in ISO 8601.
    pub fn json(mut self) -> Self {
        self.sql = format!("SELECT to_json(q.*)::text FROM ({}) AS q", self.sql);
        self
    }

    pub(super) fn sql(&self) -> &str {
        &self.sql
    }

    pub(super) fn parameters(&self) -> impl Iterator<Item = (&Value, Type)> {
        let kind = |value: &Value| if matches!(value, Value::Texts(_)) { Type::TEXT_ARRAY } else { Type::UNKNOWN };
        self.parameters.iter().map(move |(_, value)| (value, kind(value)))
    }

    /// The context of an error in reading a parameter ends in a line that names its `$n`, in any language.
    pub(super) fn parameter_in(&self, context: &str) -> Option<&'static str> {
        let (_, rest) = context.lines().last()?.split_once('$')?;
        let number: usize = rest.split(|next: char| !next.is_ascii_digit()).next()?.parse().ok()?;
        Some(self.parameters.get(number.checked_sub(1)?)?.0)
    }
}

impl Value {
    /// An array of whatever type the statement wants.
    pub fn array(items: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let quoted = |item: &str| format!("\"{}\"", item.replace('\\', r"\\").replace('"', "\\\""));
        Self::Text(format!("{{{}}}", Vec::from_iter(items.into_iter().map(|item| quoted(item.as_ref()))).join(",")))
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl ToSql for Value {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Text(text) => text.to_sql(&Type::TEXT, out),
            Self::Texts(texts) => texts.to_sql(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        if matches!(self, Self::Texts(_)) { Format::Binary } else { Format::Text }
    }

    to_sql_checked!();
}
