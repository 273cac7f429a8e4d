//! What every statement is planned with, and what planning has to report.

use super::settings::Settings;
use super::{Inputs, Options};
use crate::sql::{Span, SqlError};

pub(super) struct Context<'c> {
    pub options: &'c Options,
    pub inputs: &'c dyn Inputs,
    pub settings: Settings,
    pub notes: Vec<String>,
    pub beyond_ksqldb: Vec<SqlError>,
}

impl Context<'_> {
    /// Notes a use of something that rowtime allows. `rule` is ksqlDB's rule against it.
    pub fn beyond(&mut self, rule: impl Into<String>, span: Span) {
        self.beyond_ksqldb.push(SqlError::new(rule, span));
    }
}
