//! A store in a PostgreSQL schema, which many workers can share. `schema.sql` has the layout.

mod connections;
mod listener;
mod roster;
mod row;
mod schema;
#[cfg(test)]
mod tests;
mod writer;

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use futures_util::FutureExt;
use sqlx::{Row, postgres::PgRow};

use self::{
    connections::{Connections, Server},
    listener::Listener,
    schema::Statements,
    writer::Writer,
};
use super::{
    Append, Cursor, LogPage, OpenStream, OpenStreams, Record, Roster, ServerUrl, Store, StoreError,
    StreamPage,
    server::{Access, Address},
};
use crate::Name;

const READ_CONNECTIONS: usize = 4;

struct PostgresStore {
    server: Arc<Server>,
    schema: String,
    sql: Statements,
    access: Access,
    writer: Writer,
    readers: Connections,
    /// Apart from the readers, so that a busy worker does not pass for a dead one.
    roster: Connections,
    listener: OnceLock<Listener>,
}

pub(super) async fn open(url: &ServerUrl, access: Access) -> Result<Arc<dyn Store>, StoreError> {
    let mut address = Address::parse(url, connections::SETTINGS)?;
    let schema = address.take_namespace("schema")?;
    let server = Arc::new(Server::new(address)?);
    let readers = Connections::new(&server, READ_CONNECTIONS);
    schema::prepare(&readers, &schema, access).await?;
    let sql = Statements::new(&schema);
    Ok(Arc::new(PostgresStore {
        writer: Writer::start(Connections::new(&server, 1), sql.append.clone()),
        roster: Connections::new(&server, 1),
        listener: OnceLock::new(),
        server,
        schema,
        sql,
        access,
        readers,
    }))
}

impl PostgresStore {
    /// Adds the events of one row of a page to `records`, and returns its position.
    ///
    /// Returns `None` for a row that is past the page's end.
    fn decode(&self, row: &PgRow, records: &mut Vec<Record>) -> Result<Option<i64>, StoreError> {
        let place = &self.server.place;
        let columns = || Ok((row.try_get(0)?, row.try_get(1)?, row.try_get(2)?, row.try_get(3)?));
        let (position, stream, version, events): (i64, _, _, Option<_>) =
            columns().map_err(|error: sqlx::Error| place.unusable(error))?;
        let Some(events) = events else { return Ok(None) };
        match row::decode(stream, version, events, records) {
            Some(()) => Ok(Some(position)),
            None => Err(place.damaged(format!("position {position}"), "the row is malformed")),
        }
    }

    fn name(&self, stored: &str) -> Result<Name, StoreError> {
        let malformed = || self.server.place.damaged(format!("{stored:?}"), "it is badly escaped");
        row::unescape(stored).ok_or_else(malformed)
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn append(&self, append: &Append) -> Result<(), StoreError> {
        self.access.check_write()?;
        append.check()?;
        self.writer.append(append).await
    }

    async fn append_all(&self, appends: &[Append]) -> Result<(), StoreError> {
        self.access.check_write()?;
        // Past the writer's queue, which lets an append overtake one that waits for its stream.
        writer::commit_in_order(&self.readers, &self.sql.append, appends).await
    }

    async fn read_stream(&self, stream: &str, from: u64) -> Result<StreamPage, StoreError> {
        let (stream, first) = (row::escape(stream), i64::try_from(from).unwrap_or(i64::MAX));
        let query = || sqlx::query(self.sql.read_stream.clone()).bind(&stream).bind(first);
        let mut page = StreamPage::default();
        for row in self.readers.repeatable(|c| query().fetch_all(c).boxed()).await? {
            page.more = self.decode(&row, &mut page.records)?.is_none();
        }
        page.records.retain(|record| record.version >= from);
        Ok(page)
    }

    async fn read_log(&self, after: Cursor) -> Result<LogPage, StoreError> {
        let mut last = i64::try_from(after.0).map_err(|_| StoreError::BadCursor)?;
        let query = || sqlx::query(self.sql.read_log.clone()).bind(last);
        let rows = self.readers.repeatable(|c| query().fetch_all(c).boxed()).await?;
        if rows.is_empty() && after > self.head().await? {
            return Err(StoreError::BadCursor);
        }
        let (mut records, mut more) = (Vec::new(), false);
        for row in rows {
            match self.decode(&row, &mut records)? {
                Some(position) if position == last + 1 => last = position,
                Some(_) => {
                    let gap = format!("position {}", last + 1);
                    return Err(self.server.place.damaged(gap, "that append is missing"));
                }
                None => more = true,
            }
        }
        Ok(LogPage { records, cursor: Cursor(last as u128), more })
    }

    async fn wait_for_log(&self, after: Cursor) -> Result<(), StoreError> {
        self.readers.check_open()?;
        let start = || {
            let channel = schema::channel(&self.schema);
            Listener::start(self.server.clone(), channel, self.sql.head.clone())
        };
        self.listener.get_or_init(start).wait_past(after).await;
        Ok(())
    }

    async fn head(&self) -> Result<Cursor, StoreError> {
        let query = || sqlx::query_scalar(self.sql.head.clone());
        let head: i64 = self.readers.repeatable(|c| query().fetch_one(c).boxed()).await?;
        Ok(Cursor(head as u128))
    }

    async fn open_streams(&self) -> Result<OpenStreams, StoreError> {
        let query = || sqlx::query_as(self.sql.open_streams.clone());
        let rows: Vec<(i64, Option<String>, Option<i64>, Option<i64>)> =
            self.readers.repeatable(|c| query().fetch_all(c).boxed()).await?;
        let mut open = OpenStreams::default();
        for (head, stream, queued_at, length) in rows {
            open.cursor = Cursor(head as u128);
            if let Some(stream) = stream {
                open.streams.push(OpenStream {
                    name: self.name(&stream)?,
                    length: length.unwrap_or(0) as u64,
                    queued_at: queued_at.map(|version| version as u64),
                });
            }
        }
        Ok(open)
    }

    fn roster(&self) -> Option<&dyn Roster> {
        Some(self)
    }

    async fn close(&self) -> Result<(), StoreError> {
        self.writer.close().await;
        tokio::join!(self.readers.close(), self.roster.close());
        self.listener.get().inspect(|listener| listener.stop());
        Ok(())
    }
}
