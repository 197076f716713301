//! An error or a notice from the server, as plain fields.

use postgres::error::DbError;

/// Fields that the server left out are empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SqlError {
    pub severity: String,
    pub sqlstate: String,
    pub message: String,
    pub column: String,
    pub detail: String,
    pub hint: String,
    pub context: String,
}

impl SqlError {
    #[track_caller]
    pub fn assert_sqlstate(&self, sqlstate: &str) -> &Self {
        assert_eq!(self.sqlstate, sqlstate, "{self:#?}");
        self
    }

    /// The column field names the parameter at fault.
    #[track_caller]
    pub fn assert_column(&self, parameter: &str) -> &Self {
        assert_eq!(self.column, parameter, "{self:#?}");
        self
    }

    /// The message, the detail or the hint must contain the text.
    #[track_caller]
    pub fn assert_mentions(&self, text: &str) -> &Self {
        let fields = [&self.message, &self.detail, &self.hint];
        assert!(fields.iter().any(|field| field.contains(text)), "no {text:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub fn assert_has_hint(&self) -> &Self {
        assert!(!self.hint.is_empty(), "no hint in {self:#?}");
        self
    }
}

impl From<&DbError> for SqlError {
    fn from(error: &DbError) -> Self {
        let text = |field: Option<&str>| field.unwrap_or_default().to_owned();
        Self {
            severity: error.severity().into(),
            sqlstate: error.code().code().into(),
            message: error.message().into(),
            column: text(error.column()),
            detail: text(error.detail()),
            hint: text(error.hint()),
            context: text(error.where_()),
        }
    }
}

impl From<postgres::Error> for SqlError {
    /// A lost connection has no SQLSTATE.
    fn from(error: postgres::Error) -> Self {
        error.as_db_error().map_or_else(|| Self { message: format!("{error:?}"), ..Self::default() }, Self::from)
    }
}
