//! Paths such as `$.orders[0]["unit price"]`.

use super::document::Json;
use crate::kernel::{Miss, Row};

/// Each step rereads the value that it is in, so a path's length multiplies the work.
const MAX_STEPS: usize = 128;

pub(super) struct Path(Vec<Step>);

/// As in ksqlDB, `.0` and `[0]` are the same step, and so are `.a` and `[a]`.
struct Step {
    name: String,
    index: Option<usize>,
}

impl Path {
    pub fn compile(text: &str) -> Result<Self, String> {
        let invalid = || format!(r#"'{text}' is not a JSON path such as '$.a[0]["b c"]'"#);
        let (mut steps, mut rest) = (Vec::new(), text.strip_prefix('$').ok_or_else(invalid)?);
        while !rest.is_empty() {
            if steps.len() == MAX_STEPS {
                return Err(format!("a JSON path may have at most {MAX_STEPS} steps"));
            }
            let (name, after) = step(rest).ok_or_else(invalid)?;
            steps.push(Step { index: name.parse().ok(), name });
            rest = after;
        }
        Ok(Self(steps))
    }

    /// The value at the path. Of members with the same name, the last counts.
    pub fn find<'a>(&self, root: Json<'a>) -> Row<Json<'a>> {
        self.0.iter().try_fold(root, |parent, step| {
            let (mut found, mut index) = (None, 0);
            if parent.is_array() {
                parent.elements(|element| {
                    found = found.or((step.index == Some(index)).then_some(element));
                    index += 1;
                })?;
            } else {
                parent.members(|name, value| {
                    found = (name == step.name).then_some(value).or(found)
                })?;
            }
            found.ok_or(Miss::Null)
        })
    }
}

/// The name in the first step, and the text after that step.
fn step(text: &str) -> Option<(String, &str)> {
    if let Some(quoted) = text.strip_prefix("[\"") {
        let (mut name, mut characters) = (String::new(), quoted.chars());
        loop {
            match characters.next()? {
                '"' => return Some((name, characters.as_str().strip_prefix(']')?)),
                '\\' => name.push(characters.next()?),
                other => name.push(other),
            }
        }
    }
    let (name, rest) = match text.strip_prefix('.') {
        Some(rest) => rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())),
        None => text.strip_prefix('[')?.split_once(']')?,
    };
    // Wildcards and filters must not pass for names that are merely absent.
    (!name.is_empty() && !name.contains(['*', '?', '\''])).then(|| (name.to_owned(), rest))
}
