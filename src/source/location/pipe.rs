//! Standard input and named pipes, whose start is looked at several times and read for good once.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

/// What has been taken from a pipe belongs to the process, whoever names the pipe next.
static PIPES: Mutex<Vec<Arc<Pipe>>> = Mutex::new(Vec::new());

pub(crate) struct Pipe {
    /// `None` for standard input.
    path: Option<PathBuf>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    seen: Vec<u8>,
    rest: Option<Box<dyn Read + Send>>,
    is_spent: bool,
}

/// Reads a pipe from its start, leaving the bytes for the next reader.
struct Peek {
    pipe: Arc<Pipe>,
    position: usize,
}

impl Pipe {
    pub(super) fn at(path: Option<&Path>) -> Arc<Self> {
        let mut pipes = PIPES.lock();
        // A named pipe can be written to again once it has been read.
        pipes.retain(|pipe| pipe.path.is_none() || !pipe.state.lock().is_spent);
        if let Some(pipe) = pipes.iter().find(|pipe| pipe.path.as_deref() == path) {
            return pipe.clone();
        }
        let pipe = Arc::new(Self { path: path.map(Path::to_owned), state: Mutex::default() });
        pipes.push(pipe.clone());
        pipe
    }

    pub(super) fn peek(self: Arc<Self>) -> Box<dyn Read + Send> {
        Box::new(Peek { pipe: self, position: 0 })
    }

    pub(super) fn read(&self) -> io::Result<Box<dyn Read + Send>> {
        let mut state = self.state.lock();
        let rest = self.take_rest(&mut state)?;
        state.is_spent = true;
        Ok(Box::new(Cursor::new(std::mem::take(&mut state.seen)).chain(rest)))
    }

    fn take_rest(&self, state: &mut State) -> io::Result<Box<dyn Read + Send>> {
        match (state.rest.take(), &self.path) {
            _ if state.is_spent => {
                Err(io::Error::other("a pipe can be read only once; save it to a file first"))
            }
            (Some(rest), _) => Ok(rest),
            (None, Some(path)) => Ok(Box::new(File::open(path)?)),
            (None, None) => Ok(Box::new(io::stdin())),
        }
    }
}

impl Read for Peek {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let mut state = self.pipe.state.lock();
        if self.position >= state.seen.len() {
            let rest = self.pipe.take_rest(&mut state)?;
            let len = state.rest.insert(rest).read(out)?;
            state.seen.extend_from_slice(&out[..len]);
        }
        let len = (&state.seen[self.position..]).read(out)?;
        self.position += len;
        Ok(len)
    }
}
