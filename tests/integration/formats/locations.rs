//! Folders, globs and pipes.

use std::io::Write;
use std::process::{Command, Stdio};

use super::*;

fn numbered(files: &[(&str, i32)]) -> Folder {
    let folder = Folder::new();
    for (name, n) in files {
        folder.write(name, format!("n\n{n}\n"));
    }
    folder
}

fn rows(location: PathBuf, columns: &str) -> Vec<String> {
    execute(select_all(&location, columns)).unwrap().rows
}

#[test]
fn a_folder_is_read_in_natural_order_without_markers() {
    let data = [("d/b/0.csv", 3), ("d/a/10.csv", 2), ("d/a/9.csv", 1)];
    let litter =
        ["d/_SUCCESS", "d/_temporary/0.csv", "d/a/.9.csv.crc", "d/README.md"].map(|name| (name, 0));
    let folder = numbered(&[&data[..], &litter].concat());
    for location in ["d", "d/*", "d/**", "d/**/*.csv", "d/[ab]/*"] {
        assert_eq!(rows(folder.path(location), ""), ["1", "2", "3"], "{location}");
    }
    assert_eq!(rows(folder.path("d/_temp*"), ""), ["0"]);
}

#[test]
fn partition_folders_are_columns() {
    let folder = numbered(&[
        ("d/hour=07/city=a%2Fb/0.csv", 1),
        ("d/hour=8/city=__HIVE_DEFAULT_PARTITION__/0.csv", 2),
    ]);
    assert_eq!(rows(folder.path("d"), ""), [r#"1 "07" "a/b""#, r#"2 "8" null"#]);
    assert_eq!(rows(folder.path("d"), "hour INT"), ["7", "8"]);
}

#[test]
fn a_location_with_nothing_to_read_is_named() {
    let folder = numbered(&[("d/_SUCCESS", 0), ("delta/_delta_log/0.json", 0), ("delta/0.csv", 1)]);
    let read = |location| execute(select_all(&folder.path(location), "n INT"));
    assert_refused(read("e"), &["e does not exist"]);
    assert_refused(read("d"), &["no data files"]);
    assert_refused(read("d/*.csv"), &["no data files", "*.csv"]);
    assert_refused(read("delta"), &["Delta table"]);
}

#[test]
fn every_format_goes_through_a_pipe_with_no_name_to_tell_it() {
    let pipe = |input: &[u8], format| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rowtime"));
        command.args([
            "run",
            "-q",
            "-e",
            SELECT_ALL,
            "--input=t=-",
            "--output=-",
            "--format",
            format,
        ]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        child.wait_with_output().unwrap().stdout
    };
    let csv = b"N,TEXT\n1,\"a,b\"\n2,\n";
    let formats = ["parquet", "arrow", "arrows", "jsonl", "tsv", "csv"];
    assert_eq!(formats.into_iter().fold(csv.to_vec(), |bytes, format| pipe(&bytes, format)), csv);
}
