//! Refuses an output that would overwrite the script, an input or another output, or that a later
//! run would read back as input.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use super::Run;
use crate::checkpoint::Store;
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::sink::Place;
use crate::source::{Input, Reader};

pub(super) fn refuse(places: &[&Place], run: &Run, plan: &Plan, reader: &Reader) -> Result<()> {
    let inputs = inputs(run, plan);
    let state = run.state.iter().flat_map(|folder| folder.canonicalize());
    let state: Vec<_> = state.flat_map(|folder| Store::paths(&folder)).collect();
    for (index, &place) in places.iter().enumerate() {
        if let Some(other) = places[..index].iter().find(|other| collide(place, other)) {
            return Err(Error::Invalid(format!(
                "two outputs would go to {other}; give each its own place"
            )));
        }
        let Place::Stored { real, .. } = place else { continue };
        let refusal = |what: &str, path: &Path| {
            Err(Error::Invalid(format!(
                "the output {place} would {what} {}; write it elsewhere",
                path.display()
            )))
        };
        if let Some(kept) =
            state.iter().find(|kept| kept.starts_with(real) || real.starts_with(kept))
        {
            return refusal("overwrite the state in", kept);
        }
        if let Some(script) = run.options.path.as_deref().filter(|script| is_within(script, real)) {
            return refusal("overwrite the script", script);
        }
        if let Some(input) = inputs.iter().find(|input| is_within(input, real)) {
            return refusal("overwrite the input", input);
        }
        if let Some(input) = inputs.iter().find(|input| takes_in(input, real)) {
            return refusal("become part of the input", input);
        }
        // A folder of input may hold a link to a file outside it. Sizes rule most files out cheaply.
        if let Ok(earlier) = real.metadata() {
            let may_be = |file: &Path| {
                earlier.is_dir() || file.metadata().is_ok_and(|file| file.len() == earlier.len())
            };
            if let Some(file) =
                reader.paths().iter().find(|file| may_be(file) && is_within(file, real))
            {
                return refusal("overwrite the input", file);
            }
        }
    }
    Ok(())
}

/// Refuses a state folder, which may not exist yet, whose files a run would read as input.
pub(super) fn refuse_state(folder: &Path, run: &Run, plan: &Plan) -> Result<()> {
    let Some((real, missing)) = split_at_missing(folder) else { return Ok(()) };
    let kept = Store::paths(&real.join(missing));
    match inputs(run, plan).iter().find(|input| kept.iter().any(|kept| takes_in(input, kept))) {
        Some(input) => Err(Error::Invalid(format!(
            "the state in {} would become part of the input {}; keep it elsewhere",
            folder.display(),
            input.display()
        ))),
        None => Ok(()),
    }
}

pub(super) fn inputs<'a>(run: &'a Run, plan: &'a Plan) -> Vec<&'a Path> {
    let bound = run.bindings.inputs.iter().filter_map(|(_, input)| match input {
        Input::Location(location) => Some(Path::new(location)),
        _ => None,
    });
    bound
        .chain(run.bindings.records.as_deref())
        .chain(plan.sources.iter().filter_map(|source| source.path.as_deref()))
        .collect()
}

fn collide(a: &Place, b: &Place) -> bool {
    match (a, b) {
        (Place::Stored { real: a, .. }, Place::Stored { real: b, .. }) => {
            a.starts_with(b) || b.starts_with(a)
        }
        (Place::Device(path), _) if path == Path::new("/dev/null") => false,
        _ => a == b,
    }
}

/// Whether `input` is `output`, or lies inside it.
fn is_within(input: &Path, output: &Path) -> bool {
    let input = if input == Path::new("-") { Path::new("/dev/stdin") } else { input };
    input.canonicalize().is_ok_and(|input| input.starts_with(output))
}

/// Whether `output` lies inside the folder `input`, or matches the glob `input`.
fn takes_in(input: &Path, output: &Path) -> bool {
    let Some((real, pattern)) = split_at_missing(input) else { return false };
    let Ok(inside) = output.strip_prefix(real) else { return false };
    let Ok(pattern) = Pattern::new(&pattern.to_string_lossy()) else { return false };
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let mut paths = inside.ancestors().filter(|path| !path.as_os_str().is_empty());
    pattern.as_str().is_empty() || paths.any(|path| pattern.matches_path_with(path, options))
}

/// As much of `path` as exists, without links, and the rest.
fn split_at_missing(path: &Path) -> Option<(PathBuf, &Path)> {
    path.ancestors().find_map(|ancestor| {
        let real = Path::new(".").join(ancestor).canonicalize().ok()?;
        Some((real, path.strip_prefix(ancestor).ok()?))
    })
}
