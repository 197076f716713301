//! Code that verifies one profile's signature, cut from the files that the manual shows and tests.

use super::rows::Profile;

const NODE: &str = include_str!("../../../../examples/receivers/verify.mjs");
const PYTHON: &str = include_str!("../../../../examples/receivers/verify.py");

pub fn node(profile: &Profile) -> String {
    let name = match profile.scheme.as_str() {
        "split" => "verifySplit",
        "combined" => "verifyCombined",
        "standard" => "verifyStandard",
        _ => "verifyEd25519",
    };
    let (code, prefix) = (only(NODE, "/** @type {Verify} */", name), &profile.header_prefix);
    format!(
        "{code}\n\n// Give it the request's Headers, and its body as a Buffer before any parsing.\n\
         export const isGenuine = (headers, body) =>\n  {name}(headers, body, process.env.WEBHOOK_SECRET, \"{prefix}\");\n"
    )
}

pub fn python(profile: &Profile) -> String {
    let name = format!("verify_{}", profile.scheme.trim_start_matches("standard_"));
    let (code, prefix) = (only(PYTHON, "def verify_", &name), profile.header_prefix.to_lowercase());
    format!(
        "{code}\n\n\n# Give it the request's body before any parsing.\n\
         def is_genuine(headers: Headers, body: bytes, secret: str) -> bool:\n    \
         return {name}(headers, body, secret, \"{prefix}\")\n"
    )
}

/// What the file's functions share, and the one of them that has this name.
fn only(file: &str, opening: &str, name: &str) -> String {
    let mut parts = file.split(opening);
    let shared = parts.next().unwrap_or_default();
    let function = parts.map(|part| format!("{opening}{part}")).find(|part| part.contains(&format!("{name}(")));
    format!("{shared}{}", function.unwrap_or_default().trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_scheme_gets_its_own_function_and_no_other() {
        for (scheme, in_node, in_python) in [
            ("split", "function verifySplit(", "def verify_split("),
            ("combined", "function verifyCombined(", "def verify_combined("),
            ("standard", "function verifyStandard(", "def verify_standard("),
            ("standard_ed25519", "function verifyEd25519(", "def verify_ed25519("),
        ] {
            let profile = Profile { scheme: scheme.into(), header_prefix: "A-".into() };
            let (node, python) = (node(&profile), python(&profile));
            assert!(node.contains(in_node) && python.contains(in_python), "{scheme}");
            assert_eq!([node.matches("function verify").count(), python.matches("def verify_").count()], [1, 1]);
        }
    }
}
