//! What cannot be continued. A refusal changes neither the state nor an output.

use std::fs::{self, File};

use super::{COUNTS, SESSIONS, Site};

const DAILY: [&str; 3] = ["--state=state", "--output=out/r.csv", "--at-end=hold"];

/// After one run with these options.
fn site_after(options: &[&str]) -> Site {
    let site = Site::new();
    site.add("a", 0..100);
    site.path("out/r.csv");
    assert!(site.command(COUNTS).args(options).arg("--quiet").status().unwrap().success());
    site
}

#[track_caller]
fn assert_refused(site: &Site, queries: &str, options: &[&str], status: i32, cause: &str) {
    let before = site.files(".");
    let output = site.command(queries).args(options).output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(message.contains(cause), "{message}");
    assert_eq!(output.status.code(), Some(status));
    assert!(site.files(".") == before);
}

#[test]
fn changed_script_option_or_format() {
    let site = site_after(&DAILY);
    assert_refused(&site, SESSIONS, &DAILY, 2, "the script has changed");
    let with = |option| [&DAILY[..], &[option]].concat();
    assert_refused(&site, COUNTS, &with("--grace=1h"), 2, "--grace has changed");
    assert_refused(&site, COUNTS, &with("--emit=changes"), 2, "--emit has changed");
    assert_refused(&site, COUNTS, &[DAILY[0], "--output=out/r.parquet"], 2, "formats has changed");
}

#[test]
fn changed_input() {
    let site = site_after(&DAILY);
    site.add("a", 0..99);
    assert_refused(&site, COUNTS, &DAILY, 2, "00000.csv has changed");
}

#[test]
fn unreadable_new_file() {
    let site = site_after(&DAILY);
    fs::write(site.path("a/00100.csv.gz"), b"\x1f\x8b\x08 cut short").unwrap();
    assert_refused(&site, COUNTS, &DAILY, 1, "00100.csv.gz");
}

#[test]
fn new_input_after_a_flush() {
    let site = site_after(&DAILY[..2]);
    site.add("a", 100..101);
    assert_refused(&site, COUNTS, &DAILY[..2], 2, "there is new input");
    assert_refused(&site, COUNTS, &DAILY, 2, "there is new input");
}

#[test]
fn damaged_checkpoint() {
    let site = site_after(&DAILY);
    let checkpoint = File::options().write(true).open(site.path("state/rowtime.checkpoint"));
    checkpoint.unwrap().set_len(100).unwrap();
    assert_refused(&site, COUNTS, &DAILY, 1, "the state in state is damaged");
}

#[test]
fn second_process() {
    let site = site_after(&DAILY);
    let lock = File::open(site.path("state/rowtime.lock")).unwrap();
    lock.lock().unwrap();
    assert_refused(&site, COUNTS, &DAILY, 1, "another run is using it");
}

#[test]
fn state_that_overlaps_input_or_output() {
    let site = site_after(&DAILY);
    assert_refused(&site, COUNTS, &["--state=a/state"], 2, "would become part of the input");
    assert_refused(&site, COUNTS, &["--state=out/r.csv"], 2, "--state takes a folder");
    let inside = [DAILY[0], "--output=state/rowtime.drafts/r.csv"];
    assert_refused(&site, COUNTS, &inside, 2, "would overwrite the state");
}
