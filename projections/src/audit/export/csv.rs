//! The events of sagas as rows of a spreadsheet.

use std::io::Write;

use chrono::SecondsFormat;
use foldhash::HashMap;
use sagafold::Name;
use sagafold::history::{listing, saga_id};
use sagafold::model::Event;
use sagafold::store::{Listing, Record};

use crate::audit::{AuditError, Moment};

/// Without a byte-order mark, Excel takes the file for the system's old code page.
const HEADING: &str = "\u{feff}saga_id,saga,version,id,time,type,step,item,summary,data\n";

pub struct Sheet {
    /// The name of each open saga, by its stream.
    names: HashMap<Name, Name>,
}

impl Sheet {
    pub fn begin(out: &mut impl Write) -> Result<Self, AuditError> {
        out.write_all(HEADING.as_bytes()).map_err(AuditError::Output)?;
        Ok(Self { names: HashMap::default() })
    }

    /// Writes those of the records that are of sagas, and returns how many.
    pub fn write(&mut self, records: &[Record], out: &mut impl Write) -> Result<u64, AuditError> {
        let (mut rows, mut written) = (::csv::Writer::from_writer(out), 0);
        for row in records.iter().filter_map(|record| self.row(record)) {
            rows.write_record(row).map_err(|error| AuditError::Output(error.into()))?;
            written += 1;
        }
        rows.flush().map(|()| written).map_err(AuditError::Output)
    }

    fn row(&mut self, record: &Record) -> Option<[String; 10]> {
        let Record { stream, version, id, time, kind, data } = record;
        let (saga_id, moment) = (saga_id(stream)?, Moment::new(record.clone()));
        match &moment.event {
            Some(Event::SagaStarted(start)) => {
                self.names.insert(stream.clone(), start.saga.clone())
            }
            Some(Event::StartJoined(join)) => {
                self.names.insert(stream.clone(), join.request.saga.clone())
            }
            _ => None,
        };
        let saga = match listing(stream, [kind.as_str()]) {
            Listing::Closed => self.names.remove(stream),
            _ => self.names.get(stream).cloned(),
        };
        let (step, item) = moment.target().map_or(("", None), |(step, item)| (step, item));
        Some([
            as_text(saga_id),
            as_text(&saga.unwrap_or_default()),
            version.to_string(),
            id.to_string(),
            time.to_rfc3339_opts(SecondsFormat::Micros, true),
            as_text(kind),
            as_text(step),
            item.map(|item| item.to_string()).unwrap_or_default(),
            as_text(&moment.summary()),
            as_text(&String::from_utf8_lossy(data)),
        ])
    }
}

/// Puts an apostrophe before what a spreadsheet would run as a formula. One that is there already
/// gets another, so that dropping the first always gives the text back.
fn as_text(text: &str) -> String {
    const FORMULA: [char; 9] = ['=', '+', '-', '@', '＝', '＋', '－', '＠', '\''];
    let guard = text.trim_start().starts_with(FORMULA) || text.starts_with(char::is_control);
    if guard { format!("'{text}") } else { text.into() }
}
