//! The checkpoint file. Its numbers are little-endian.
//!
//! ```text
//! MAGIC   version: u32   (length: u64, piece)…   manifest   its length: u64   CRC-32 of all: u32
//! ```
//!
//! The manifest comes last because saving the outputs' writers lengthens the drafts that it lists.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Take, Write};
use std::path::Path;

use crc32fast::Hasher;

const MAGIC: &[u8; 12] = b"rowtime ckpt";

/// Rises with any change to what a source, an operator or a sink saves.
const VERSION: u32 = 1;

const HEADER_BYTES: u64 = MAGIC.len() as u64 + 4;
const TRAILER_BYTES: u64 = 8 + 4;

/// Why something in the state folder cannot be used.
#[derive(Debug)]
pub(super) enum Fault {
    Unreadable(io::Error),
    Damaged(String),
    OtherVersion { found: u32, known: u32 },
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error)
    }
}

pub(super) struct Writer {
    file: BufWriter<File>,
    checksum: Hasher,
}

impl Writer {
    pub fn create(path: &Path) -> io::Result<Self> {
        let mut writer =
            Self { file: BufWriter::new(File::create(path)?), checksum: Hasher::new() };
        writer.write(MAGIC)?;
        writer.write(&VERSION.to_le_bytes())?;
        Ok(writer)
    }

    pub fn piece(&mut self, piece: &[u8]) -> io::Result<()> {
        self.write(&(piece.len() as u64).to_le_bytes())?;
        self.write(piece)
    }

    /// Returns once the file is on disk.
    pub fn finish(mut self, manifest: &[u8]) -> io::Result<()> {
        self.write(manifest)?;
        self.write(&(manifest.len() as u64).to_le_bytes())?;
        self.file.write_all(&self.checksum.finalize().to_le_bytes())?;
        self.file.into_inner()?.sync_data()
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checksum.update(bytes);
        self.file.write_all(bytes)
    }
}

/// The pieces of a checkpoint whose checksum was right, in the order they were saved.
pub(crate) struct Pieces(Take<BufReader<File>>);

impl Pieces {
    /// Checks the whole file, and gives its manifest too.
    pub(super) fn open(mut file: File) -> Result<(Vec<u8>, Self), Fault> {
        let damaged = |how: &str| Fault::Damaged(format!("its checkpoint {how}"));
        let len = file.metadata()?.len();
        let body = len.checked_sub(HEADER_BYTES + TRAILER_BYTES);
        let body = body.ok_or_else(|| damaged("is cut short"))?;
        if read(&mut file)? != *MAGIC {
            return Err(damaged("does not start as one does"));
        }
        let found = u32::from_le_bytes(read(&mut file)?);
        if found != VERSION {
            return Err(Fault::OtherVersion { found, known: VERSION });
        }
        file.rewind()?;
        if checksum((&file).take(len - 4))? != u32::from_le_bytes(read(&mut file)?) {
            return Err(damaged("has a wrong checksum"));
        }
        file.seek(SeekFrom::Start(HEADER_BYTES + body))?;
        let manifest_len = u64::from_le_bytes(read(&mut file)?);
        let pieces = body.checked_sub(manifest_len).ok_or_else(|| damaged("is cut short"))?;
        let mut manifest = vec![0; manifest_len as usize];
        file.seek(SeekFrom::Start(HEADER_BYTES + pieces))?;
        file.read_exact(&mut manifest)?;
        file.seek(SeekFrom::Start(HEADER_BYTES))?;
        Ok((manifest, Self(BufReader::new(file).take(pieces))))
    }

    pub fn next(&mut self) -> crate::Result<Vec<u8>> {
        let mut read_piece = || {
            let len = u64::from_le_bytes(read(&mut self.0)?);
            // One byte more than is left makes the read fail, without a large allocation.
            let mut piece = vec![0; len.min(self.0.limit() + 1) as usize];
            self.0.read_exact(&mut piece).map(|()| piece)
        };
        read_piece()
            .map_err(|error| crate::Error::Failed(format!("cannot read the checkpoint: {error}")))
    }
}

/// The CRC-32 of all that `bytes` gives.
pub(super) fn checksum(mut bytes: impl Read) -> io::Result<u32> {
    let (mut hasher, mut buffer) = (Hasher::new(), vec![0; 1 << 16]);
    loop {
        match bytes.read(&mut buffer)? {
            0 => return Ok(hasher.finalize()),
            len => hasher.update(&buffer[..len]),
        }
    }
}

fn read<const N: usize>(from: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map(|()| bytes)
}
