//! A run that is interrupted, or repeated.

use std::fs::{self, File};
use std::io::Read;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::ipc::reader::{FileReader, StreamReader};
use flate2::read::MultiGzDecoder;
use itertools::Itertools;
use rowtime::{AtEnd, Output, Period, Run};

use super::{COUNTS, PAIRS, SESSIONS, Site, files_in, interrupt};

const FILES: [&str; 8] =
    ["r.parquet", "r.csv", "r.jsonl", "r.txt", "r.tsv.gz", "r.arrow", "r.arrows", "hours"];

fn with_every_output(site: &Site, folder: &str, run: Run) -> Run {
    let path = |name: &str| site.path(&format!("{folder}/{name}"));
    let output = |name| match name {
        "hours" => Output::file(path(name)).partition_by(Period::Hour),
        _ => Output::file(path(name)),
    };
    let run = FILES.map(output).into_iter().fold(run, Run::output).output(Output::memory());
    run.emit_records(path("records.jsonl")).dropped(path("dropped.csv"))
}

fn joined(batches: impl IntoIterator<Item = RecordBatch>) -> RecordBatch {
    let batches = batches.into_iter().collect_vec();
    concat_batches(batches[0].schema_ref(), &batches).unwrap()
}

#[test]
fn every_kind_of_output_ends_as_if_nothing_had_happened() {
    let (site, queries) = (Site::filled(), [SESSIONS, COUNTS, PAIRS].concat());
    let expected = with_every_output(&site, "plain", site.run(&queries)).execute().unwrap();
    let resumable = || with_every_output(&site, "out", site.resumable(&queries));
    for (steps, threads) in [(1, 1), (4, 4), (3, 2)] {
        interrupt(steps, resumable().threads(threads));
        assert_eq!(site.files("out").len(), 0);
    }
    let outcome = resumable().execute().unwrap();

    assert!(outcome.report.notes.iter().any(|note| note.starts_with("continued from")));
    assert_eq!(outcome.report.dropped, expected.report.dropped);
    assert_eq!(outcome.report.sources["A"].rows, 200);
    assert_eq!(outcome.report.outputs["PAIRS"].rows, expected.results[0].rows() as u64);
    let rows = joined(expected.results[0].batches.clone());
    assert_eq!(joined(outcome.results[0].batches.clone()), rows);
    let open = |name: &str| File::open(site.path(name)).unwrap();
    let file = FileReader::try_new(open("out/r.arrow"), None).unwrap();
    assert_eq!(joined(file.map(Result::unwrap)), rows);
    let stream = StreamReader::try_new(open("out/r.arrows"), None).unwrap();
    assert_eq!(joined(stream.map(Result::unwrap)), rows);
    let mut text = String::new();
    MultiGzDecoder::new(open("out/r.tsv.gz")).read_to_string(&mut text).unwrap();
    assert_eq!(text, site.read("plain/r.csv").replace(',', "\t"));
    let (found, plain) = (site.files("out"), site.files("plain"));
    assert!(found.keys().eq(plain.keys()));
    for (path, bytes) in plain {
        let shows_batches = FILES[4..7].contains(&path.to_str().unwrap());
        assert!(shows_batches || found[&path] == bytes, "{path:?}");
    }
}

#[test]
fn a_checkpoint_takes_in_the_steps_that_are_being_dealt_and_merged() {
    let site = Site::filled();
    for query in [SESSIONS, COUNTS, PAIRS] {
        let rows = |run: Run| joined(run.execute().unwrap().results.remove(0).batches);
        let resumable = |threads| site.resumable(query).threads(threads).output(Output::memory());
        interrupt(5, resumable(13));
        interrupt(4, resumable(2));
        assert_eq!(rows(resumable(7)), rows(site.run(query).threads(1).output(Output::memory())));
        fs::remove_dir_all(site.path("state")).unwrap();
    }
}

#[test]
fn parquet_file_with_finished_row_groups_gets_the_same_bytes() {
    let site = Site::new();
    site.add("a", 0..50);
    // The 32 rows before the interruption make one row group, and part of the next.
    let wide =
        "SELECT id, tag, id > 3 AS flag, ts / 7e0 AS ratio, CAST(ts AS DECIMAL(30, 2)) AS big,
        FROM_UNIXTIME(ts) AS seen, ARRAY[ts] AS times, LPAD(tag, 700000, 'x') AS wide
        FROM a EMIT CHANGES;";
    let output = |name| Output::file(site.path(name));
    site.run(wide).output(output("plain.parquet")).execute().unwrap();
    interrupt(2, site.resumable(wide).output(output("out.parquet")));
    assert!(site.files("state/rowtime.drafts").values().any(|draft| draft.len() > 1000));
    site.resumable(wide).output(output("out.parquet")).execute().unwrap();
    let [plain, out] = ["plain.parquet", "out.parquet"].map(|name| fs::read(site.path(name)));
    assert!(plain.unwrap() == out.unwrap());
}

#[test]
fn repeating_a_finished_run_touches_no_output_and_restores_a_lost_one() {
    for at_end in [AtEnd::Flush, AtEnd::Hold] {
        let site = Site::filled();
        site.add("b", 200..250);
        let run = || {
            let run = site.resumable(&[PAIRS, COUNTS].concat()).at_end(at_end);
            with_every_output(&site, "out", run).execute().unwrap()
        };
        let times = || {
            let files = files_in(&site.path("out")).into_iter().sorted();
            files.map(|path| path.metadata().unwrap().modified().unwrap()).collect_vec()
        };
        let first = run();
        let (files, written) = (site.files("out"), times());
        let second = run();
        assert_eq!(second.results[0].batches, first.results[0].batches);
        assert_eq!(second.report.dropped, first.report.dropped);
        assert!(site.files("out") == files && times() == written, "{at_end:?}");
        fs::remove_dir_all(site.path("out")).unwrap();
        run();
        assert!(site.files("out") == files, "{at_end:?}");
    }
}

#[test]
fn run_that_a_limit_ended_can_be_repeated() {
    let site = Site::filled();
    for _ in 0..2 {
        let run = site.resumable("SELECT tag FROM a EMIT CHANGES LIMIT 20;");
        assert_eq!(run.output(Output::memory()).execute().unwrap().results[0].rows(), 20);
    }
}

#[test]
fn standard_output_gets_all_results_so_far() {
    let site = Site::new();
    let printed = |options: &[&str]| {
        let output = site.command(SESSIONS).args(options).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    site.add("a", 0..100);
    let held = printed(&["--format=csv", "--at-end=hold"]);
    assert_eq!(printed(&["--format=csv", "--at-end=hold", "--state=state"]), held);
    site.add("a", 100..200);
    let whole = printed(&["--format=csv"]);
    assert!(held.lines().count() > 10 && whole.len() > held.len());
    for _ in 0..2 {
        assert_eq!(printed(&["--format=csv", "--state=state"]), whole);
    }
}

/// A limit on the size of files fails a write as a full disk does.
#[cfg(unix)]
#[test]
fn full_disk_leaves_the_last_checkpoint_and_the_earlier_output() {
    let site = Site::new();
    let query = "SELECT tag FROM a EMIT CHANGES;";
    let options = ["--at-end=hold", "--state=state", "--output=out/r.csv"];
    site.add("a", 0..10);
    site.path("out/r.csv");
    assert!(site.command(query).args(options).arg("--quiet").status().unwrap().success());
    let before = (site.files("out"), fs::read(site.path("state/rowtime.checkpoint")).unwrap());

    site.add("a", 10..5000);
    let command = site.command(query);
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 8; exec \"$@\"", "sh"]).current_dir(&site.0);
    let failed = limited.arg(command.get_program()).args(command.get_args()).args(options);
    let failed = failed.output().unwrap();
    assert_eq!(failed.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&failed.stderr).contains("cannot write state/rowtime.drafts"));
    assert!(
        (site.files("out"), fs::read(site.path("state/rowtime.checkpoint")).unwrap()) == before
    );

    assert!(site.command(query).args(options).arg("--quiet").status().unwrap().success());
    let tags = (0..5000).map(|n| format!("a{n}\n")).join("");
    assert!(site.read("out/r.csv") == format!("TAG\n{tags}"));
}
