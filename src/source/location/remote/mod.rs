//! S3, GCS, Azure and HTTP locations, read from threads that know nothing of async.

mod blocks;
mod request;
mod store;

use std::io::{self, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use glob::Pattern;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};

use super::names::{GLOB, WILDCARDS, is_asked_for, is_hidden, partition_values, refuse_table};
use super::{Content, Entry, Origin, Seekable, without_secrets};
use crate::error::{Error, Result};
use blocks::{BLOCK_BYTES, Blocks};
use request::{Request, patiently};

#[derive(Clone)]
pub(crate) struct Object {
    store: Arc<dyn ObjectStore>,
    meta: Arc<ObjectMeta>,
    has_ranges: bool,
    /// Its first block, once it has been opened.
    head: Bytes,
}

pub(super) fn list(location: &str, scheme: &str, rest: &str) -> Result<Vec<Entry>> {
    let name = without_secrets(location);
    let failed = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => Error::Invalid(format!("{name} does not exist")),
        _ => Error::Failed(format!("cannot read {name}: {error}")),
    };
    if matches!(scheme, "http" | "https") {
        let object = probe(store::http(location)?).map_err(failed)?;
        return Ok(vec![object.entry(name.into_owned())]);
    }
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    let (store, advice) = store::bucket(scheme, bucket)?;
    let failed = |error: io::Error| match error.kind() {
        io::ErrorKind::PermissionDenied => Error::Failed(format!("{}; {advice}", failed(error))),
        _ => failed(error),
    };
    let invalid =
        |why: &dyn std::fmt::Display| Error::Invalid(format!("{name} is not valid: {why}"));
    let key = key.trim_end_matches('/');
    let pattern = Pattern::new(key).map_err(|error| invalid(&error.msg))?;
    let folder = match key.find(WILDCARDS) {
        Some(wildcard) => &key[..key[..wildcard].rfind('/').unwrap_or(0)],
        None => key,
    };
    let prefix =
        Path::parse(folder).map_err(|_| invalid(&"a part of its path is empty or a dot"))?;
    let may_be_object = folder == key && !key.is_empty() && !rest.ends_with('/');
    let found =
        Request::start(find(store.clone(), prefix, may_be_object)).wait().map_err(failed)?;

    let mut entries = Vec::new();
    for meta in found {
        let path = meta.location.to_string();
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]).chain([&*path]);
        let root = match folder == key {
            true => Some(key),
            false => folders.find(|folder| pattern.matches_with(folder, GLOB)),
        };
        let Some(root) = root else { continue };
        let mut beneath = path[root.len()..].split('/');
        beneath.try_for_each(|part| refuse_table(part, &name))?;
        let is_wanted = |part| !is_hidden(part) || is_asked_for(part, key);
        // Consoles and Hadoop make an empty object to stand for a folder.
        if path.split('/').all(is_wanted) && (meta.size > 0 || (may_be_object && path == key)) {
            let object = Object::new(store.clone(), meta, true);
            entries.push(
                object
                    .entry(format!("{}/{path}", without_secrets(&format!("{scheme}://{bucket}")))),
            );
        }
    }
    Ok(entries)
}

/// The object at `path`, or else those beneath it.
async fn find(
    store: Arc<dyn ObjectStore>,
    path: Path,
    may_be_object: bool,
) -> object_store::Result<Vec<ObjectMeta>> {
    if may_be_object {
        match patiently(store.head(&path)).await {
            Ok(meta) if meta.size > 0 => return Ok(vec![meta]),
            // Leave to list a folder does not always come with leave to ask about its own name.
            Ok(_)
            | Err(
                object_store::Error::NotFound { .. } | object_store::Error::PermissionDenied { .. },
            ) => {}
            Err(error) => return Err(error),
        }
    }
    let (mut listing, mut found) = (store.list(Some(&path)), Vec::new());
    while let Some(meta) = patiently(listing.try_next()).await? {
        found.push(meta);
    }
    Ok(found)
}

/// Asks for one byte rather than with HEAD, which a presigned URL does not allow.
fn probe(store: Arc<dyn ObjectStore>) -> io::Result<Object> {
    Request::start(async move {
        let (path, first_byte) = (Path::default(), GetOptions::new().with_range(Some(0..1)));
        match patiently(store.get_opts(&path, first_byte)).await {
            Ok(found) => Ok(Object::new(store, found.meta, true)),
            Err(object_store::Error::NotSupported { .. }) => {
                let meta = patiently(store.get(&path)).await?.meta;
                Ok(Object::new(store, meta, false))
            }
            Err(error) => Err(error),
        }
    })
    .wait()
}

impl Object {
    fn new(store: Arc<dyn ObjectStore>, meta: ObjectMeta, has_ranges: bool) -> Self {
        Self { store, meta: meta.into(), has_ranges, head: Bytes::new() }
    }

    fn entry(self, name: String) -> Entry {
        let (len, partition) = (Some(self.meta.size), partition_values(&name));
        Entry { name, len, partition, origin: Origin::Remote(self) }
    }

    pub(super) fn content(&self) -> io::Result<Content> {
        if !self.has_ranges {
            return Ok(Content::Download(self.clone()));
        }
        let head = self.fetch(0).wait()?;
        Ok(Content::Seekable(match self.meta.size <= BLOCK_BYTES {
            true => Seekable::Held(head),
            false => Seekable::Remote(Self { head, ..self.clone() }),
        }))
    }

    pub fn blocks(&self) -> Blocks {
        Blocks::new(self.clone())
    }

    /// Fails if the object has been replaced since it was listed.
    fn fetch(&self, block: u64) -> Request<Bytes> {
        let Self { store, meta, .. } = self.clone();
        let range = block * BLOCK_BYTES..meta.size.min((block + 1) * BLOCK_BYTES);
        // A weak tag never matches.
        let tag = meta.e_tag.clone().filter(|tag| !tag.starts_with("W/"));
        let options = GetOptions::new().with_range(Some(range)).with_if_match(tag);
        Request::start(async move {
            let found = patiently(store.get_opts(&meta.location, options)).await?;
            patiently(found.bytes()).await
        })
    }

    pub(super) fn download(&self) -> io::Result<Download> {
        let Self { store, meta, .. } = self.clone();
        let found = Request::start(async move { patiently(store.get(&meta.location)).await });
        Ok(Download { body: Some(found.wait()?.into_stream()), held: Bytes::new() })
    }
}

pub(super) struct Download {
    body: Option<BoxStream<'static, object_store::Result<Bytes>>>,
    held: Bytes,
}

impl Read for Download {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.held.is_empty()
            && let Some(mut body) = self.body.take()
        {
            let next =
                async move { Ok(patiently(body.try_next()).await?.map(|part| (part, body))) };
            if let Some((part, body)) = Request::start(next).wait()? {
                (self.held, self.body) = (part, Some(body.boxed()));
            }
        }
        (&mut self.held).reader().read(out)
    }
}
