//! The OpenAPI 3.1 document of the routes.

use super::events::MAX_EVENTS;
use super::field::{Field, Kind, Shape};
use super::route::{Action, Route};
use super::shapes::{PROBLEM, WARNING};
use axum::http::Method;
use serde_json::{Map, Value, json};

const PROBLEMS: [(&str, &str); 9] = [
    ("401", "The token is missing, wrong, expired or revoked"),
    ("403", "The token has too little access"),
    ("404", "It does not exist, or is another account's"),
    ("408", "The body came too slowly"),
    ("409", "It exists already, or is in the wrong state"),
    ("413", "The body or an event is too large"),
    ("422", "The input breaks a rule"),
    ("429", "The account has made too many tests and edits"),
    ("503", "The database is away or busy"),
];

/// The named schemas, which grow as the operations refer to them.
#[derive(Default)]
struct Schemas(Map<String, Value>);

pub fn document(routes: &[Route]) -> Value {
    let (mut schemas, mut paths) = (Schemas::default(), json!({}));
    for route in routes {
        paths[&route.path][route.method.as_str().to_lowercase()] = operation(route, &mut schemas);
    }
    let problem = json!({ "application/problem+json": { "schema": schemas.shape(&PROBLEM) } });
    let responses = PROBLEMS
        .map(|(status, meaning)| (format!("Problem{status}"), json!({ "description": meaning, "content": problem })));
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "webhooks",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Fields have the names and the rules of the extension's SQL parameters and columns.",
        },
        "security": [{ "token": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            "responses": Map::from_iter(responses),
            "schemas": schemas.0,
        },
    })
}

fn operation(route: &Route, schemas: &mut Schemas) -> Value {
    let in_path =
        |name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string", "minLength": 1 } });
    let mut parameters = Vec::from_iter(route.path_names.iter().map(in_path));
    let mut operation = json!({ "operationId": route.name, "summary": route.summary });
    if route.method == Method::GET {
        parameters.extend(
            route
                .input
                .iter()
                .map(|field| json!({ "name": field.name, "in": "query", "schema": schemas.kind(field.kind) })),
        );
    } else if !route.input.is_empty() {
        let mut body = schemas.object(&route.input, false);
        body["additionalProperties"] = false.into();
        let mut body = schemas.named(&format!("{}Input", camel_case(route.name)), body);
        if let Action::Emit = route.action {
            parameters.push(json!({ "name": "Idempotency-Key", "in": "header", "schema": { "type": "string" } }));
            body =
                json!({ "oneOf": [body, { "type": "array", "items": body, "minItems": 1, "maxItems": MAX_EVENTS }] });
        }
        let is_required = route.input.iter().any(|field| field.is_required);
        operation["requestBody"] =
            json!({ "required": is_required, "content": { "application/json": { "schema": body } } });
    }
    operation["parameters"] = parameters.into();

    let mut success = json!({ "description": route.status.canonical_reason() });
    if let Some(shape) = route.output {
        success["content"] = json!({ "application/json": { "schema": output(route, shape, schemas) } });
    }
    operation["responses"][route.status.as_str()] = success;
    for (status, _) in PROBLEMS {
        operation["responses"][status] = json!({ "$ref": format!("#/components/responses/Problem{status}") });
    }
    operation
}

fn output(route: &Route, shape: &'static Shape, schemas: &mut Schemas) -> Value {
    if route.warns {
        static WARNINGS: Field = Field { name: "warnings", kind: Kind::List(&Kind::Row(&WARNING)), is_required: true };
        let object = schemas.object(shape.fields().chain([&WARNINGS]), true);
        return schemas.named(&format!("{}Result", camel_case(route.name)), object);
    }
    let one = schemas.shape(shape);
    let mut list = || {
        let properties = json!({ "data": { "type": "array", "items": one }, "next": { "type": ["string", "null"] } });
        let list = json!({ "type": "object", "required": ["data", "next"], "properties": properties });
        schemas.named(&format!("{}List", shape.name), list)
    };
    match route.action {
        Action::Emit => json!({ "oneOf": [one, list()] }),
        _ if route.gives_list() => list(),
        _ => one.clone(),
    }
}

impl Schemas {
    fn named(&mut self, name: &str, schema: Value) -> Value {
        self.0.insert(name.into(), schema);
        json!({ "$ref": format!("#/components/schemas/{name}") })
    }

    fn shape(&mut self, shape: &Shape) -> Value {
        let object = self.object(shape.fields(), true);
        self.named(shape.name, object)
    }

    /// An answer has all of its fields. In both directions, one that is not required can be null.
    fn object<'a>(&mut self, fields: impl IntoIterator<Item = &'a Field>, is_answer: bool) -> Value {
        let (mut properties, mut required) = (Map::new(), Vec::new());
        for field in fields {
            let mut schema = self.kind(field.kind);
            if !field.is_required && schema.get("type").is_some() {
                schema["type"] = json!([schema["type"], "null"]);
                schema
                    .get_mut("enum")
                    .and_then(Value::as_array_mut)
                    .into_iter()
                    .for_each(|values| values.push(Value::Null));
            }
            properties.insert(field.name.into(), schema);
            required.extend((field.is_required || is_answer).then_some(field.name));
        }
        json!({ "type": "object", "properties": properties, "required": required })
    }

    fn kind(&mut self, kind: Kind) -> Value {
        match kind {
            Kind::Text => json!({ "type": "string" }),
            Kind::Choice(values) => json!({ "type": "string", "enum": values }),
            Kind::Boolean => json!({ "type": "boolean" }),
            Kind::Integer => json!({ "type": "integer" }),
            Kind::Number => json!({ "type": "number" }),
            Kind::Time => json!({ "type": "string", "format": "date-time" }),
            Kind::Interval => json!({ "type": "string", "description": kind.description(), "examples": ["PT1H"] }),
            Kind::Object => json!({ "type": "object", "additionalProperties": true }),
            Kind::Json => json!({ "description": kind.description() }),
            Kind::List(item) => json!({ "type": "array", "items": self.kind(*item) }),
            Kind::Row(shape) => self.shape(shape),
        }
    }
}

fn camel_case(name: &str) -> String {
    name.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}
