//! Reads and adjusts a condition as Postgres prints it.

/// Code and the insides of string constants in turn, starting with code. A quoted name may hold either quote.
fn pieces(condition: &str) -> Vec<String> {
    let mut open_quote = None;
    let bounds_a_string = |c| {
        let is_bound = c == '\'' && open_quote != Some('"');
        open_quote = match open_quote {
            None => Some(c).filter(|c| ['\'', '"'].contains(c)),
            Some(quote) => (c != quote).then_some(quote),
        };
        is_bound
    };
    condition.split(bounds_a_string).map(str::to_owned).collect()
}

/// `NEW IS NOT NULL` asks whether there is a row. In SQL it would be false as soon as any column is null.
pub fn with_presence_tests(condition: &str) -> String {
    let mut pieces = pieces(condition);
    for code in pieces.iter_mut().step_by(2) {
        for row in ["old", "new"] {
            *code = code.replace(&format!("({row}.* IS NOT NULL)"), &format!("(NOT ({row}.* IS NULL))"));
        }
    }
    pieces.join("'")
}

/// Whether it may reach the column through a whole row, as `to_jsonb(NEW) ->> 'status'` does.
pub fn names_in_a_string(condition: &str, column: &str) -> bool {
    let pieces = pieces(condition);
    let passes_row = |code: &String| ["old.*", "new.*"].iter().any(|row| code.replace(".* IS NULL", "").contains(row));
    pieces.iter().step_by(2).any(passes_row) && pieces.iter().skip(1).step_by(2).any(|text| mentions(text, column))
}

/// Whether the text has the name as a whole word. An empty one stands for any.
pub fn mentions(text: &str, name: &str) -> bool {
    let is_whole = |(at, _)| !text[..at].ends_with(is_letter) && !text[at + name.len()..].starts_with(is_letter);
    name.is_empty() || text.match_indices(name).any(is_whole)
}

pub fn is_letter(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Takes the cast off that type's constants where they are compared for equality. Another type may sort differently.
pub fn without_casts(condition: &str, type_name: &str) -> String {
    const EQUALITIES: [&str; 4] = [" = ", " <> ", " IS DISTINCT FROM ", " WHEN "];
    // An array of untyped constants would be text again.
    const LISTS: [(&str, &str); 2] = [(" = ANY (ARRAY[", " IN ("), (" <> ALL (ARRAY[", " NOT IN (")];
    let (mut pieces, cast) = (pieces(condition), format!("::{type_name}"));
    let (mut before, mut is_in_list) = (0, false);
    for after in (2..pieces.len()).step_by(2) {
        // A doubled quote, inside a constant.
        if pieces[after].is_empty() {
            continue;
        }
        if let Some(rest) = pieces[after].strip_prefix(&cast).filter(|rest| !rest.starts_with(is_letter)) {
            let (rest, start) = (rest.to_owned(), &mut pieces[before]);
            if let Some(opened) =
                LISTS.iter().find_map(|(array, list)| Some([start.strip_suffix(array)?, list].concat()))
            {
                (*start, is_in_list) = (opened, true);
            }
            let is_compared = EQUALITIES.iter().any(|operator| start.ends_with(operator) || rest.starts_with(operator));
            let is_whole_list = start.ends_with(" = ANY (") || start.ends_with(" <> ALL (");
            match (rest.strip_prefix("])"), rest.strip_prefix("[]")) {
                (Some(rest), _) if is_in_list => (pieces[after], is_in_list) = (format!("){rest}"), false),
                (_, Some(rest)) if is_compared || is_whole_list => pieces[after] = rest.to_owned(),
                _ if is_compared || is_in_list => pieces[after] = rest,
                _ => {}
            }
        }
        before = after;
    }
    pieces.join("'")
}
