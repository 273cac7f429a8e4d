//! The places under which a worker may read.

use std::collections::HashMap;
use std::fmt;
use std::path::{Component, Path, PathBuf};

use itertools::Itertools;
use url::Url;

use super::names::partition_values;
use super::{Entry, Origin, list, split_url, without_secrets};
use crate::error::{Error, Result};

pub(crate) struct Allowed {
    /// With no link in them.
    paths: Vec<PathBuf>,
    urls: Vec<Url>,
}

impl Allowed {
    pub fn new(locations: &[String]) -> Result<Self> {
        let mut allowed = Self { paths: Vec::new(), urls: Vec::new() };
        for location in locations {
            let name = without_secrets(location);
            let invalid = |why: String| Error::Invalid(format!("cannot allow {name}: {why}"));
            if is_remote(location) {
                allowed.urls.push(Url::parse(&name).map_err(|why| invalid(why.to_string()))?);
            } else {
                let path = Path::new(location.strip_prefix("file://").unwrap_or(location));
                allowed.paths.push(path.canonicalize().map_err(|why| invalid(why.to_string()))?);
            }
        }
        Ok(allowed)
    }

    /// The `files` that another machine found at `location`, each as a name and a size. Names of
    /// local files are relative to `folder`.
    pub(in crate::source) fn entries(
        &self,
        location: &str,
        files: &[(String, u64)],
        folder: &Path,
    ) -> Result<Vec<Entry>> {
        let mut objects = HashMap::new();
        if is_remote(location) && !files.is_empty() {
            self.check_url(location)?;
            objects.extend(list(location)?.into_iter().map(|entry| (entry.name.clone(), entry)));
        }
        let entry = |(name, len): &(String, u64)| {
            let entry = match is_remote(location) {
                true => self.check_url(name).map(|()| objects.remove(name))?,
                false => self.file(name, folder)?,
            };
            entry.filter(|entry| entry.len == Some(*len)).ok_or_else(|| {
                Error::Failed(format!(
                    "{name} is missing here, or has another size; every machine must see the same \
                     files under the same names"
                ))
            })
        };
        files.iter().map(entry).collect()
    }

    /// A file that is not allowed gets the same answer whether or not it exists.
    fn file(&self, name: &str, folder: &Path) -> Result<Option<Entry>> {
        let path = folder.join(name);
        let resolve =
            |known: &Path| Some((known.canonicalize().ok()?, path.strip_prefix(known).ok()?));
        let is_allowed = |(real, missing): &(PathBuf, &Path)| {
            self.paths.iter().any(|allowed| real.starts_with(allowed))
                && !missing.components().contains(&Component::ParentDir)
        };
        let found = path.ancestors().find_map(resolve).filter(is_allowed);
        let (real, missing) = found.ok_or_else(|| self.refusal(&path.display()))?;
        let file = real.metadata().ok().filter(|it| it.is_file() && missing.as_os_str().is_empty());
        Ok(file.map(|file| Entry {
            name: name.into(),
            len: Some(file.len()),
            partition: partition_values(name),
            origin: Origin::Local(real),
        }))
    }

    fn check_url(&self, location: &str) -> Result<()> {
        let name = without_secrets(location);
        // An HTTP client resolves `..` as parsing does here. An object store's refuses it.
        let holds = |url: &Url, allowed: &Url| {
            let beneath = url.path().strip_prefix(allowed.path().trim_end_matches('/'));
            let server = |url: &Url| (url.host().map(|host| host.to_owned()), url.port());
            (url.scheme(), server(url)) == (allowed.scheme(), server(allowed))
                && (url.scheme().starts_with("http") || url.username() == allowed.username())
                && beneath.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        match Url::parse(location) {
            Ok(url) if self.urls.iter().any(|allowed| holds(&url, allowed)) => Ok(()),
            _ => Err(self.refusal(&name)),
        }
    }

    fn refusal(&self, name: &dyn fmt::Display) -> Error {
        Error::Failed(format!(
            "{name} is outside what it may read, which is {self}; start it with --allow for that \
             location"
        ))
    }
}

impl fmt::Display for Allowed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let paths = self.paths.iter().map(|path| path.display().to_string());
        write!(f, "{}", paths.chain(self.urls.iter().map(Url::to_string)).format(", "))
    }
}

fn is_remote(location: &str) -> bool {
    split_url(location).is_some_and(|(scheme, _)| scheme != "file")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn url_must_be_beneath_an_allowed_one() {
        let roots = ["s3://lake/raw/", "s3://open", "https://files.test/a", "abfss://c@acct.test/"];
        let allowed = Allowed::new(&roots.map(String::from)).unwrap();
        for url in [
            "s3://lake/raw",
            "s3://lake/raw/x/*.parquet",
            "s3://open/x",
            "https://me:key@files.test/a/b?sig=1",
            "abfss://c@acct.test/x",
        ] {
            assert!(allowed.check_url(url).is_ok(), "{url}");
        }
        for url in [
            "s3://lake/rawer/x",
            "s3://lake/raw/../x",
            "s3://opener/x",
            "gs://lake/raw/x",
            "https://files.test/a/%2e%2e/b",
            "https://files.test:8443/a/b",
            "https://files.test@other.test/a/b",
            "abfss://d@acct.test/x",
        ] {
            assert!(allowed.check_url(url).is_err(), "{url}");
        }
    }

    #[test]
    #[cfg(unix)]
    fn file_must_really_be_in_an_allowed_folder() {
        let root = tempfile::tempdir().unwrap();
        let open = root.path().join("open");
        std::fs::create_dir(&open).unwrap();
        ["open/a", "opened"]
            .iter()
            .for_each(|it| std::fs::write(root.path().join(it), "x").unwrap());
        std::os::unix::fs::symlink("../opened", open.join("link")).unwrap();
        let allowed = Allowed::new(&[open.display().to_string()]).unwrap();
        assert_eq!(allowed.file("./a", &open).unwrap().unwrap().name, "./a");
        assert!(allowed.file("absent", &open).unwrap().is_none());
        for name in ["../opened", "../absent", "link", "absent/../../opened"] {
            assert!(allowed.file(name, &open).is_err(), "{name}");
        }
    }
}
