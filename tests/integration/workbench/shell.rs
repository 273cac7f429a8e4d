#![cfg(unix)]

use std::io::{Read, Write};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use regex::Regex;

use super::{Desk, FLIGHTS};

/// Only a shell that hangs takes this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// The line editor asks for bracketed paste once it is ready for keys.
const READY: &str = "\x1b[?2004h";

const COLUMNS: u16 = 72;

/// The shell, on a pseudo-terminal of 20 lines.
struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    keys: Box<dyn Write + Send>,
    screen: Receiver<Vec<u8>>,
    unread: Vec<u8>,
    _master: Box<dyn MasterPty + Send>,
}

impl Terminal {
    fn open(desk: &Desk) -> Self {
        let pair = native_pty_system()
            .openpty(PtySize { rows: 20, cols: COLUMNS, ..PtySize::default() })
            .unwrap();
        let mut command = CommandBuilder::new(env!("CARGO_BIN_EXE_rowtime"));
        command.args(["-i", FLIGHTS]);
        command.cwd(desk.path(""));
        command.env_clear();
        command.env("TERM", "xterm");
        command.env("HOME", desk.path(""));
        let child = pair.slave.spawn_command(command).unwrap();
        let (mut output, (sender, screen)) = (pair.master.try_clone_reader().unwrap(), channel());
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(read @ 1..) = output.read(&mut bytes)
                && sender.send(bytes[..read].to_vec()).is_ok()
            {}
        });
        let keys = pair.master.take_writer().unwrap();
        let mut terminal = Self { child, keys, screen, unread: Vec::new(), _master: pair.master };
        terminal.until(READY);
        terminal
    }

    /// What is shown up to the end of `text`.
    #[track_caller]
    fn until(&mut self, text: &str) -> String {
        loop {
            if let Some(at) = memchr::memmem::find(&self.unread, text.as_bytes()) {
                return String::from_utf8(self.unread.drain(..at + text.len()).collect()).unwrap();
            }
            let Ok(bytes) = self.screen.recv_timeout(PATIENCE) else {
                panic!("{text:?} never came after {:?}", String::from_utf8_lossy(&self.unread));
            };
            self.unread.extend(bytes);
        }
    }

    fn press(&mut self, keys: &str) {
        self.keys.write_all(keys.as_bytes()).unwrap();
    }

    /// Presses `keys`, and gives the plain text from when the editor lets go to the next prompt.
    #[track_caller]
    fn enter(&mut self, keys: &str) -> String {
        self.press(keys);
        self.until("\x1b[?2004l");
        Regex::new("\x1b\\[[0-9;?]*[a-zA-Z]")
            .unwrap()
            .replace_all(&self.until(READY), "")
            .replace('\r', "\n")
    }

    fn leave(mut self, keys: &str) {
        self.press(keys);
        assert!(self.child.wait().unwrap().success());
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            self.child.kill().unwrap();
        }
    }
}

#[track_caller]
fn shows(text: &str, phrases: &[&str]) {
    phrases
        .iter()
        .for_each(|phrase| assert!(text.contains(phrase), "`{phrase}` is not in:\n{text}"));
}

#[test]
fn statement_spans_lines_and_its_result_is_cut_to_the_terminal() {
    let mut terminal = Terminal::open(&Desk::with(&[]));
    let create = "CREATE TABLE hourly AS SELECT origin, COUNT(*) AS n FROM flights -- no end;\r";
    shows(
        &terminal.enter(&format!("{create}WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY origin;\r")),
        &["Created the table HOURLY"],
    );
    let table = terminal.enter("SELECT * FROM hourly WHERE origin = 'JFK';\r");
    shows(
        &table,
        &[
            "│ JFK    │ 2013-05-06 09:00:00 │ 2013-05-06 10:00:00 │",
            "133 rows (the first 11 are shown)",
        ],
    );
    assert_eq!(table.matches("JFK").count(), 11);

    let wide = terminal.enter("PRINT flights;\r");
    shows(&wide, &["6,359 rows", "No room for"]);
    assert!(
        wide.lines()
            .filter(|line| line.starts_with('│'))
            .all(|line| line.chars().count() <= COLUMNS.into())
    );
    shows(&terminal.enter("SELECT nope FROM hourly;\r"), &["unknown column NOPE", "SQL:1:8"]);
    terminal.leave("\x04");
}

#[test]
fn completes_highlights_and_remembers() {
    let desk = Desk::with(&[("daily.sql", "CREATE STREAM daily AS SELECT dest FROM flights;")]);
    let mut terminal = Terminal::open(&desk);
    terminal.press("DESCRIBE");
    terminal.until("\x1b[34m\x1b[1mDESCRIBE\x1b[0m");
    shows(&terminal.enter(" fl\t;\r"), &["DEP_DELAY  INTEGER"]);
    shows(&terminal.enter("RUN SCRIPT 'dai\t';\r"), &["Created the stream DAILY"]);
    shows(&terminal.enter("SELECT tailn\t FROM flights LIMIT 1;\r"), &["N188US"]);
    terminal.leave("exit\r");

    let mut terminal = Terminal::open(&desk);
    shows(&terminal.enter("\x1b[A\x1b[A\r"), &["N188US"]);
    terminal.leave("\x04");
}

#[test]
fn ctrl_c_cancels_the_query_or_the_line_but_not_the_shell() {
    let mut terminal = Terminal::open(&Desk::with(&[]));
    terminal.press(
        "SELECT a.origin, COUNT(*) FROM flights a JOIN flights b WITHIN 7 DAYS ON a.origin = b.origin \
         WINDOW HOPPING (SIZE 1 DAY, ADVANCE BY 1 SECOND) GROUP BY a.origin EMIT CHANGES;\r",
    );
    terminal.until("rows/s");
    terminal.press("\x03");
    shows(&terminal.until(READY), &["EWR", "Cancelled."]);
    terminal.enter("SELECT unfinished\x03");
    shows(&terminal.enter("SELECT dest FROM flights LIMIT 1;\r"), &["CLT", "1 row in"]);
    terminal.leave("quit\r");
}

#[test]
fn piped_statements_run_until_one_fails() {
    let desk = Desk::with(&[
        (
            "it's/setup.sql",
            "DEFINE n = '2';\nCREATE STREAM s WITH (PATH='s.csv');\nRUN SCRIPT 'more.sql';",
        ),
        ("it's/more.sql", "CREATE STREAM big AS SELECT v FROM s WHERE v >= ${n};"),
        ("it's/s.csv", "v\n1\n22\n"),
        ("loop.sql", "RUN SCRIPT 'loop.sql';"),
        ("bad.sql", "SHOW TABLES;\nDESCRIBE flihgts;"),
    ]);
    let shell =
        |statements| desk.piped(statements, &["-i", FLIGHTS, "--time", "flights=scheduled"]);
    let statements = "RUN SCRIPT 'it''s/setup.sql'; SELECT * FROM big; SHOW STREAMS; EXPLAIN big;
        EXPLAIN SELECT dest FROM flights; SHOW FUNCTIONS; DESCRIBE FUNCTION topk";
    let phrases = [
        "│ 22 │",
        "BIG BIG a query",
        "FLIGHTS FLIGHTS input",
        "result BIG",
        "time SCHEDULED",
        "EXPLODE table",
        "TOPK(",
    ];
    shell(statements).expect(0, &phrases);
    shell("RUN SCRIPT 'loop.sql';").expect(2, &["loop.sql runs itself"]);
    let failed = shell("RUN SCRIPT 'bad.sql'; SHOW STREAMS;");
    failed.expect(2, &["There are none.", "bad.sql:2:10", "did you mean FLIGHTS?"]);
    assert!(!failed.text.contains("Topic"));
}
