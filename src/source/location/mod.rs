//! A location (a file, folder, glob, URL or `-`) as a list of files, and each file's bytes.

#[cfg(feature = "cluster")]
mod allowed;
mod content;
mod local;
mod names;
mod pipe;
#[cfg(feature = "cloud")]
mod remote;

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use percent_encoding::percent_decode_str;

use crate::error::{Error, Result};
#[cfg(feature = "cluster")]
pub(crate) use allowed::Allowed;
pub(crate) use content::{Content, Seekable};
pub(crate) use names::natural_order;
use pipe::Pipe;

/// One of a location's files, not yet opened.
#[derive(Clone)]
pub(crate) struct Entry {
    /// Its path or URL, with no secret in it.
    pub name: String,
    /// Its size in bytes, unless it is a pipe.
    pub len: Option<u64>,
    /// The `key=value` folders in its path, outermost first.
    pub partition: Vec<(String, Option<String>)>,
    origin: Origin,
}

#[derive(Clone)]
enum Origin {
    Local(PathBuf),
    Pipe(Arc<Pipe>),
    #[cfg(feature = "cloud")]
    Remote(remote::Object),
}

impl Entry {
    /// Where it is, if it is a local file.
    pub fn path(&self) -> Option<&Path> {
        match &self.origin {
            Origin::Local(path) => Some(path),
            _ => None,
        }
    }

    /// The last part of its name.
    pub fn file_name(&self) -> &str {
        self.name.rsplit(['/', std::path::MAIN_SEPARATOR]).next().unwrap_or_default()
    }
}

/// The files of `location` in natural name order, of which there is at least one.
///
/// Hidden files, and the markers that writers leave beside their data, are left out.
pub(crate) fn list(location: &str) -> Result<Vec<Entry>> {
    let mut entries = match split_url(location) {
        None => local::list(location)?,
        Some(("file", path)) => local::list(&percent_decode_str(path).decode_utf8_lossy())?,
        #[cfg(feature = "cloud")]
        Some((scheme, rest)) => remote::list(location, &scheme.to_ascii_lowercase(), rest)?,
        #[cfg(not(feature = "cloud"))]
        Some((scheme, _)) => {
            return Err(Error::Invalid(format!(
                "{scheme}:// locations need a rowtime that is built with the cloud feature"
            )));
        }
    };
    if entries.is_empty() {
        let location = without_secrets(location);
        return Err(Error::Invalid(format!("there are no data files in {location}")));
    }
    entries.sort_by(|a, b| natural_order(&a.name, &b.name));
    Ok(entries)
}

/// `location` without the password or the signed query that a URL may have.
pub(crate) fn without_secrets(location: &str) -> Cow<'_, str> {
    let Some((scheme, mut rest)) = split_url(location) else { return location.into() };
    // Elsewhere, `?` is a wildcard. Azure's `container@account` has no colon, and is no secret.
    let is_web = scheme.to_ascii_lowercase().starts_with("http");
    if let Some((query, _)) =
        rest.split_once('?').filter(|(_, query)| is_web || query.contains('='))
    {
        rest = query;
    }
    let host = rest.split('/').next().unwrap_or_default();
    let has_password = host.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    if has_password || (is_web && host.contains('@')) {
        rest = rest.rsplit_once('@').map_or(rest, |(_, rest)| rest);
    }
    format!("{scheme}://{rest}").into()
}

/// A URL's scheme, and the rest of it.
fn split_url(location: &str) -> Option<(&str, &str)> {
    location
        .split_once("://")
        .filter(|(scheme, _)| scheme.bytes().all(|b| b.is_ascii_alphanumeric()))
}
