//! The database names parameters and types, and a customer knows only the labels of a form.

use crate::serve::problem::Problem;

/// Those of an endpoint's form that a message can name from elsewhere on it.
const LABELS: [(&str, &str); 15] = [
    ("url", "Endpoint URL"),
    ("description", "Description"),
    ("headers", "Custom headers"),
    ("rate_limit", "Requests a second"),
    ("max_concurrency", "Requests at once"),
    ("batch_size", "Events in a batch"),
    ("batch_wait", "Seconds to wait for a full batch"),
    ("template", "Template"),
    ("oauth2", "OAuth2 client credentials"),
    ("token_url", "Token URL"),
    ("client_id", "Client id"),
    ("client_secret", "Client secret"),
    ("client_certificate", "Client certificate"),
    ("client_key", "Client key"),
    ("ca_certificate", "Trusted certificate"),
];

pub fn label(name: &str) -> &str {
    LABELS.iter().find(|(other, _)| *other == name).map_or(name, |(_, label)| label)
}

/// Replaces the names that are not plain words.
pub fn with_labels(text: &str) -> String {
    LABELS.iter().filter(|(name, _)| name.contains('_')).fold(text.into(), |text: String, (name, label)| {
        text.replace(&format!("\"{name}\""), name).replace(name, &format!("“{label}”"))
    })
}

/// Whether a stored value was refused to a URL with another origin.
pub fn is_about_moving(problem: &Problem) -> bool {
    problem.message.ends_with("to another origin")
}

/// The problem as it is shown beside the field that it names.
pub fn beside(label: &str, problem: &Problem) -> Problem {
    // Postgres could not read the text as the parameter's type.
    let is_unreadable = matches!(problem.sqlstate.as_deref(), Some("22P02" | "22007" | "22009"));
    let fault = match (problem.sqlstate.as_deref(), problem.field.as_deref()) {
        (Some("22003" | "22008" | "22015"), _) => "is out of range",
        (_, Some("template")) if is_unreadable => "must be valid JSON",
        (_, Some("batch_size" | "max_concurrency")) if is_unreadable => "must be a whole number",
        (_, Some("batch_wait" | "rate_limit")) if is_unreadable => "must be a number, such as 2 or 0.5",
        _ if is_unreadable || problem.message.starts_with("invalid value for ") => "cannot have this value",
        _ if is_about_moving(problem) => "must be given again or removed, since the URL is now another server's",
        _ => return problem.clone(),
    };
    let mut plain = problem.clone();
    plain.message = format!("“{label}” {fault}");
    plain
}
