//! CSV as people save it.

use super::*;

const COLUMNS: &str = "seen TIMESTAMP, city STRING, amount DOUBLE, n INT";
const CLEAN: &str =
    "seen,city,amount,n\n2024-03-10T12:00:00Z,São Paulo,1.5,1\n2024-03-10T12:00:01Z,,,2\n";

fn csv(contents: impl AsRef<[u8]>, columns: &str) -> Result<Read, Error> {
    read("t.csv", contents, columns, &[])
}

#[test]
fn every_way_to_save_a_table_gives_its_rows() {
    let clean = csv(CLEAN, COLUMNS).unwrap().rows;
    assert_mentions(&clean[0], &["2024-03-10T12:00:00", r#" "São Paulo" 1.5 1"#]);
    assert_mentions(&clean[1], &[" null null 2"]);
    let quoted = CLEAN.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).join("");
    let european = CLEAN.replace(',', ";").replace("1.5", "1,5");
    let saved = [
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', ", "),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace('\n', "\n\n  \n,,,\n"),
        CLEAN.trim_end().into(),
        CLEAN.replace("seen,city", "Seen ,CITY"),
        CLEAN.replace(",,,", ",NA,NA,"),
        CLEAN.replace('Z', "+00:00").replace('T', " "),
        format!("\u{FEFF}{CLEAN}"),
        format!("Visits, by city\n\n{CLEAN}"),
        format!("Visits,,,\nExported,2024-03-11,,\n,,,\n{CLEAN}"),
        format!("sep=;\n{european}"),
        format!("\u{FEFF}Besuche\r\n{}", european.replace('\n', "\r\n")),
        european,
        quoted,
    ];
    let utf16 = [0xFEFF].into_iter().chain(CLEAN.encode_utf16()).flat_map(u16::to_le_bytes);
    for text in saved.map(String::into_bytes).into_iter().chain([utf16.collect()]) {
        for columns in [COLUMNS, ""] {
            let (read, text) = (csv(&text, columns).unwrap(), String::from_utf8_lossy(&text));
            assert_eq!((&read.rows, &read.dropped), (&clean, &vec![]), "{text:?} as ({columns})");
        }
    }
    let epochs = CLEAN.replace("2024-03-10T12:00:0", "171007200").replace('Z', "000");
    assert_eq!(csv(epochs, COLUMNS).unwrap().rows, clean);
}

#[test]
fn day_and_month_are_never_guessed() {
    let text = "seen,n\n01/02/2024,1\n13/02/2024,2\n";
    assert_refused(csv(text, "seen DATE"), &["line 2", "01/02/2024", "never guessed"]);
    assert_eq!(csv(text, "").unwrap().rows[0], r#""01/02/2024" 1"#);
}

#[test]
fn a_spreadsheets_day_number_is_not_counted_from_1970() {
    assert_refused(csv("day,n\n45352,1\n", "day DATE"), &["45352", "spreadsheet"]);
    assert_eq!(csv("day,n\n19783,1\n", "day DATE").unwrap().rows, [r#""2024-03-01""#]);
}

#[test]
fn a_comma_that_may_group_thousands_needs_an_option() {
    let text = "n;amount\n1;1,234\n";
    assert_refused(csv(text, "amount DOUBLE"), &["1,234", "decimal=comma"]);
    assert_eq!(read("t.csv", text, "amount DOUBLE", &["decimal=comma"]).unwrap().rows, ["1.234"]);
}

#[test]
fn na_stays_text_unless_the_file_shows_that_it_means_null() {
    let text = "country,n\nNA,1\nDE,2\n";
    let kept = csv(text, "").unwrap();
    assert_eq!(kept.rows[0], r#""NA" 1"#);
    assert_mentions(&kept.notes, &["column country", "null=NA"]);
    assert_eq!(read("t.csv", text, "", &["null=NA"]).unwrap().rows[0], "null 1");
    let from_r = "\"country\",\"n\"\n\"NA\",1\nNA,2\n";
    assert_eq!(csv(from_r, "").unwrap().rows, [r#""NA" 1"#, "null 2"]);
}

#[test]
fn a_malformed_row_costs_only_itself() {
    let text = b"n,text\n1,\"two\nlines\"\n2\n3,\"open\n4,\"a \"\"b\"\"\"\n5,x,y\n6,caf\xE9\nn,text\n7,5\" disk\n";
    let read = csv(text, "n INT, text STRING").unwrap();
    assert_eq!(read.rows, [r#"1 "two\nlines""#, r#"4 "a \"b\"""#, r#"7 "5\" disk""#]);
    assert_mentions(&read.notes, &["t.csv line 4 was dropped", "it has 1"]);
    let causes = [(4, "it has 1"), (5, "quote"), (7, "it has 3"), (8, "encoding="), (9, "header")];
    for (dropped, (line, cause)) in read.dropped.iter().zip_eq(causes) {
        assert_mentions(dropped, &[&format!("t.csv line {line}"), "malformed", cause]);
    }
}

#[test]
fn lines_are_counted_across_passages_with_quoted_line_breaks() {
    let filler = "x".repeat(500);
    let rows = (0..3000).map(|n| format!("{n},\"{filler}\n\"\"{n},\"\n")).join("");
    let read = csv(format!("n,text\n{rows}broken\n"), "n INT").unwrap();
    assert_eq!(read.rows, (0..3000).map(|n| n.to_string()).collect_vec());
    assert_mentions(read.dropped.iter().exactly_one().unwrap(), &["line 6002"]);
}

#[test]
fn a_file_with_no_header_is_refused_until_its_columns_are_named() {
    let text = "1,a\n2,b\n";
    assert_refused(csv(text, ""), &["t.csv", "no header", "columns=a,b,c"]);
    assert_eq!(read("t.csv", text, "", &["columns=n,s"]).unwrap().rows, [r#"1 "a""#, r#"2 "b""#]);
}

#[test]
fn another_encoding_is_read_when_it_is_named() {
    let read = read("t.csv", b"caf\xE9,n\nth\xE9,1\n", "", &["encoding=latin1"]).unwrap();
    assert_eq!(read.rows, [r#""thé" 1"#]);
    assert_refused(csv(b"caf\xE9,n\nth\xE9,1\n", ""), &["encoding="]);
}
