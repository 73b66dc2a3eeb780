//! An export's file, read by position.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use bytes::Bytes;
use parking_lot::Mutex;

use super::line;
use crate::limits;
use crate::store::{Record, StoreError};

pub const PAGE_BYTES: u64 = 128 << 10;

/// The longest event, with room for any spaces that a tool put into it.
const LINE_BYTES: u64 = 4 * limits::EVENT_BYTES as u64;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Lines {
    file: Mutex<File>,
    place: String,
    /// The file's length when it was opened. Whatever is added later is not seen.
    pub length: u64,
}

impl Lines {
    pub fn new(file: File, place: String) -> Result<Self, StoreError> {
        let length = file.metadata().map_err(|error| unusable(&place, error))?.len();
        if length == 0 {
            return Err(unusable(&place, "it holds no events; see whether its export failed"));
        }
        let lines = Self { file: Mutex::new(file), place, length };
        // What `>` writes in Windows PowerShell.
        if matches!(lines.read(0..length.min(2))?[..], [0xff, 0xfe] | [0xfe, 0xff]) {
            return Err(unusable(&lines.place, "it is UTF-16; convert it to UTF-8"));
        }
        Ok(lines)
    }

    /// Shows the events of about a page from `start`, each with its place. Returns where it ends.
    pub fn page(&self, start: u64, see: impl FnMut(Record, Range<u64>)) -> Result<u64, StoreError> {
        for size in [PAGE_BYTES, LINE_BYTES] {
            let end = self.length.min(start + size);
            let mut bytes = self.read(start..end)?;
            if end < self.length {
                let Some(last) = memchr::memrchr2(b'\n', b'\r', &bytes) else { continue };
                bytes.truncate(last + 1);
            }
            return self.parse(start, &bytes, see);
        }
        Err(self.damaged(start, "it is longer than any event".into()))
    }

    /// Shows the events at a place that [`page`](Self::page) gave, or at several in a row.
    pub fn at(&self, place: Range<u64>, mut see: impl FnMut(Record)) -> Result<(), StoreError> {
        self.parse(place.start, &self.read(place)?, |record, _| see(record)).map(drop)
    }

    /// Stops before a bad line, and fails only if that is the first, so that no event is withheld.
    fn parse(
        &self,
        start: u64,
        bytes: &Bytes,
        mut see: impl FnMut(Record, Range<u64>),
    ) -> Result<u64, StoreError> {
        let mut from = 0;
        for to in memchr::memchr2_iter(b'\n', b'\r', bytes).chain([bytes.len()]) {
            let (text, place) = (&bytes[from..to], start + from as u64..start + to as u64);
            let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text).trim_ascii();
            if !text.is_empty() {
                match line::parse(bytes, text) {
                    Ok(record) => see(record, place),
                    Err(problem) if from == 0 => return Err(self.damaged(start, problem)),
                    Err(_) => return Ok(place.start),
                }
            }
            from = to + 1;
        }
        Ok(start + bytes.len() as u64)
    }

    fn read(&self, place: Range<u64>) -> Result<Bytes, StoreError> {
        let (mut file, mut bytes) = (self.file.lock(), vec![0; (place.end - place.start) as usize]);
        let read =
            file.seek(SeekFrom::Start(place.start)).and_then(|_| file.read_exact(&mut bytes));
        read.map(|()| bytes.into()).map_err(|error| unusable(&self.place, error))
    }

    /// Lines are counted only now, so that a cursor need be no more than a position.
    fn damaged(&self, position: u64, problem: String) -> StoreError {
        let (mut feeds, mut returns) = (0, 0);
        for start in (0..position).step_by(PAGE_BYTES as usize) {
            let bytes = match self.read(start..position.min(start + PAGE_BYTES)) {
                Ok(bytes) => bytes,
                Err(error) => return error,
            };
            feeds += memchr::memchr_iter(b'\n', &bytes).count();
            returns += memchr::memchr_iter(b'\r', &bytes).count();
        }
        let line = 1 + if feeds > 0 { feeds } else { returns };
        StoreError::Damaged { place: format!("{}, line {line}", self.place), problem }
    }
}

/// Copies what can be read only once into a file that has no name, and so vanishes when closed.
pub fn spool(mut reader: impl Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut reader, &mut file).map(|_| file)
}

pub fn unusable(place: &str, problem: impl ToString) -> StoreError {
    StoreError::Unusable { place: place.into(), problem: problem.to_string() }
}
