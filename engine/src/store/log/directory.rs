//! Tells a store's directory from any other, and makes a new store.

use super::{
    Result, StoreError,
    envelope::{self, LogId},
    folder::{Folder, UNPUBLISHED},
    head::{self, Lock},
    segments::{self, Segments},
};

/// The subdirectory that holds the log. The rest of a store's directory is the application's.
pub const LOG: &str = "log";

enum Contents {
    Log,
    /// Nothing, or what a crash left of making a store.
    Nothing,
    /// Other people's files, of which this is one.
    Foreign(String),
}

fn inspect(store: &Folder) -> Result<Contents> {
    // Listed first, so that files which follow a store made meanwhile do not look foreign.
    let beside = entries(store)?;
    let log = store.child(LOG);
    let within = entries(&log)?;
    if within.iter().any(|name| segments::number(name).is_some()) {
        return Ok(Contents::Log);
    }
    // The head is first written after the first segment is durable. So that segment is lost.
    if let Some(file) = log.open(head::NAME)?
        && file.len()? > 0
    {
        let ours = envelope::unwrap::<()>(&file, &file.read(0, head::BYTES)?)?.is_some();
        return Ok(if ours { Contents::Log } else { Contents::Foreign(file.place()) });
    }
    let unfinished = [head::NAME.to_owned(), segments::name(0) + UNPUBLISHED];
    let within = within.iter().filter(|name| !unfinished.contains(name));
    let beside = beside.into_iter().filter(|name| name != LOG);
    let foreign = beside.chain(within.map(|name| format!("{LOG}/{name}"))).min();
    Ok(foreign.map_or(Contents::Nothing, Contents::Foreign))
}

/// A directory's names, without those that systems leave in one that people call empty.
pub fn entries(folder: &Folder) -> Result<Vec<String>> {
    let mut names = folder.list()?;
    names.retain(|name| !name.starts_with('.') && name != "lost+found");
    Ok(names)
}

/// Opens the log in `store` without changing anything.
pub fn find(store: &Folder) -> Result<Segments> {
    match inspect(store)? {
        Contents::Log => Segments::open(store.child(LOG)),
        _ => Err(unusable(store, "there is no store there; check the path".into())),
    }
}

/// Locks the log in `store` for writing, making it first if the directory is missing or empty.
pub fn claim(store: &Folder, segment_bytes: u64) -> Result<(Segments, Lock)> {
    let log = store.child(LOG);
    match inspect(store)? {
        // Refuses a newer format before anything is touched.
        Contents::Log => _ = Segments::open(log.clone())?,
        Contents::Nothing => log.create()?,
        Contents::Foreign(name) => {
            let problem = format!(
                "it holds other files, such as {name:?}, and no store; \
                 name an existing store, or a new or empty directory"
            );
            return Err(unusable(store, problem));
        }
    }
    let lock = Lock::take(&log)?.ok_or_else(|| StoreError::InUse { place: store.place() })?;
    let segments = match inspect(store)? {
        Contents::Log => Segments::open(log)?,
        _ => Segments::create(log, LogId(envelope::random()), segment_bytes)?,
    };
    Ok((segments, lock))
}

pub fn unusable(store: &Folder, problem: String) -> StoreError {
    StoreError::Unusable { place: store.place(), problem }
}
