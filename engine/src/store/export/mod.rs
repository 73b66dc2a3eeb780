//! An export, read as a store. `docs/formats.md` describes the file.

mod index;
mod line;
mod lines;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;

pub use line::ExportedEvent;

use super::log::offload;
use super::{Append, Cursor, LogPage, OpenStreams, Store, StoreError, StreamPage};
use crate::history::CUSTODY_STREAM;
use index::Index;
use lines::{Lines, spool, unusable};

/// A file of [exported events](ExportedEvent), as a store that can only be read.
///
/// Events stay on disk. The first read of a stream, or listing, goes through the whole file and
/// keeps 20 bytes for each run of one stream's lines. A bad line is [`StoreError::Damaged`].
pub struct ExportFile(Arc<Contents>);

struct Contents {
    lines: Lines,
    index: OnceLock<Result<Index, StoreError>>,
}

impl Contents {
    fn index(&self) -> Result<&Index, StoreError> {
        self.index.get_or_init(|| Index::build(&self.lines)).as_ref().map_err(Clone::clone)
    }
}

impl ExportFile {
    /// Opens a file of any name. `-` is standard input, which like any pipe is first copied to a
    /// temporary file.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let path = path.as_ref().to_owned();
        if path == Path::new("-") {
            return Self::read("standard input", io::stdin()).await;
        }
        Self::load(path.display().to_string(), move || {
            let file = File::open(path)?;
            if file.metadata()?.is_file() { Ok(file) } else { spool(file) }
        })
        .await
    }

    /// Reads an export to its end, into a temporary file. Errors call it `name`.
    pub async fn read(name: &str, reader: impl Read + Send + 'static) -> Result<Self, StoreError> {
        Self::load(name.into(), || spool(reader)).await
    }

    async fn load(
        place: String,
        open: impl FnOnce() -> io::Result<File> + Send + 'static,
    ) -> Result<Self, StoreError> {
        offload(move || {
            let lines = Lines::new(open().map_err(|error| unusable(&place, error))?, place)?;
            Ok(Self(Arc::new(Contents { lines, index: OnceLock::new() })))
        })
        .await
    }

    fn end(&self) -> Cursor {
        Cursor(self.0.lines.length.into())
    }
}

#[async_trait]
impl Store for ExportFile {
    async fn append(&self, _: &Append) -> Result<(), StoreError> {
        Err(StoreError::ReadOnly)
    }

    async fn read_stream(&self, stream: &str, from: u64) -> Result<StreamPage, StoreError> {
        // Every audit asks for this, which no export has. That is not worth reading the file for.
        if stream == CUSTODY_STREAM {
            return Ok(StreamPage::default());
        }
        let (contents, stream) = (Arc::clone(&self.0), stream.to_owned());
        offload(move || contents.index()?.read(&contents.lines, &stream, from)).await
    }

    async fn read_log(&self, after: Cursor) -> Result<LogPage, StoreError> {
        if after > self.end() {
            return Err(StoreError::BadCursor);
        }
        let contents = Arc::clone(&self.0);
        offload(move || {
            let mut records = Vec::new();
            let end = contents.lines.page(after.0 as u64, |record, _| records.push(record))?;
            Ok(LogPage { records, cursor: Cursor(end.into()), more: end < contents.lines.length })
        })
        .await
    }

    async fn wait_for_log(&self, after: Cursor) -> Result<(), StoreError> {
        if after == self.end() { std::future::pending().await } else { Ok(()) }
    }

    async fn head(&self) -> Result<Cursor, StoreError> {
        Ok(self.end())
    }

    async fn open_streams(&self) -> Result<OpenStreams, StoreError> {
        let (contents, cursor) = (Arc::clone(&self.0), self.end());
        offload(move || Ok(OpenStreams { cursor, streams: contents.index()?.open.clone() })).await
    }

    async fn close(&self) -> Result<(), StoreError> {
        Ok(())
    }
}
