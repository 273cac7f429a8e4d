use std::fs;
use std::io::Write;
use std::path::Path;

use super::{Identity, Saved, Store};
use crate::error::{Error, Result};

fn open(folder: &Path) -> Result<(Store, Option<Saved>)> {
    Store::open(folder, Identity::default().with("the script", "SELECT 1;"), None)
}

fn refusal(folder: &Path) -> String {
    open(folder).err().expect("a refusal").to_string()
}

/// A folder with one checkpoint, after which a draft has grown and another has been started.
fn interrupted() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let (store, saved) = open(folder.path()).unwrap();
    assert!(saved.is_none());
    let mut draft = store.drafts().draft("0/a".into()).unwrap();
    draft.write_all(b"kept").unwrap();
    let pieces: [&[u8]; 2] = [b"first", b""];
    store.prepare(false, |saver| pieces.into_iter().try_for_each(saver)).unwrap().commit().unwrap();
    draft.write_all(b" and lost").unwrap();
    store.drafts().draft("0/b".into()).unwrap().write_all(b"lost").unwrap();
    folder
}

#[test]
fn drafts_go_back_to_the_checkpoint_and_ignore_the_replay() {
    let folder = interrupted();
    let (store, saved) = open(folder.path()).unwrap();
    let mut pieces = saved.unwrap().pieces;
    assert_eq!([pieces.next().unwrap(), pieces.next().unwrap()], [&b"first"[..], b""]);
    assert!(pieces.next().is_err());
    let drafts = store.drafts();
    let mut draft = drafts.draft("0/a".into()).unwrap();
    draft.write_all(b"kept").unwrap();
    drafts.end_replay();
    draft.write_all(b" too").unwrap();
    assert_eq!(fs::read(draft.path()).unwrap(), b"kept too");
    assert_eq!(drafts.names_in("0"), ["a"]);
    assert!(!drafts.path("0/b").exists());
}

#[test]
fn checkpoint_that_fails_or_is_withdrawn_leaves_the_last_in_force() {
    let folder = interrupted();
    let (store, _) = open(folder.path()).unwrap();
    assert!(store.prepare(true, |saver| saver(b"second").and(Err(Error::Cancelled))).is_err());
    drop(store.prepare(true, |saver| saver(b"third")).unwrap());
    drop(store);
    assert!(!folder.path().join("rowtime.checkpoint.new").exists());
    let mut saved = open(folder.path()).unwrap().1.unwrap();
    assert!(!saved.is_flushed);
    assert_eq!(saved.pieces.next().unwrap(), b"first");
}

#[test]
fn any_changed_or_missing_byte_is_refused() {
    let folder = interrupted();
    drop(open(folder.path()).unwrap());
    for name in ["rowtime.checkpoint", "rowtime.drafts/0/a"] {
        let path = folder.path().join(name);
        let whole = fs::read(&path).unwrap();
        for at in 0..whole.len() {
            let mut changed = whole.clone();
            changed[at] ^= 0x10;
            fs::write(&path, changed).unwrap();
            let is_version = name == "rowtime.checkpoint" && (12..16).contains(&at);
            let cause = if is_version { "has format version" } else { "is damaged" };
            assert!(refusal(folder.path()).contains(cause), "{name} changed at {at}");
            fs::write(&path, &whole[..at]).unwrap();
            assert!(refusal(folder.path()).contains("is damaged"), "{name} cut at {at}");
        }
        fs::write(&path, whole).unwrap();
    }
    fs::remove_file(folder.path().join("rowtime.drafts/0/a")).unwrap();
    assert!(refusal(folder.path()).contains("is missing"));
}

#[test]
fn folder_serves_one_run_at_a_time() {
    let folder = interrupted();
    let first = open(folder.path()).unwrap();
    assert!(refusal(folder.path()).contains("another run is using it"));
    drop(first);
    assert!(open(folder.path()).is_ok());
}

#[test]
fn refusal_names_what_changed() {
    let folder = interrupted();
    let identity = Identity::default().with("the script", "SELECT 1;");
    let changed =
        Store::open(folder.path(), identity.clone().with("--grace", "5"), None).err().unwrap();
    assert!(changed.to_string().starts_with("--grace has changed"), "{changed}");
    assert!(Store::open(folder.path(), identity.with("--grace", ""), None).is_ok());
}
