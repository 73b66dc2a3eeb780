//! Reconciliation: what the sagas' outcomes imply, against what the services have on their books.

use std::collections::BTreeMap;

use sagafold::model::State;

use crate::{Fallible, Service, printable};

const DIFFERENCES_SHOWN: usize = 20;

/// Named amounts, each as expected and as found. One that a side does not mention is zero there.
#[derive(Default)]
pub struct Books(BTreeMap<String, Entry>);

#[derive(Default)]
struct Entry {
    expected: i64,
    found: i64,
}

impl Books {
    /// Adds to what an entry should be.
    pub fn expect(&mut self, entry: String, amount: impl Into<i64>) {
        self.0.entry(entry).or_default().expected += amount.into();
    }

    /// Counts any of these sagas that is still open as a difference.
    pub fn expect_ended<'a>(&mut self, runs: impl IntoIterator<Item = &'a State>) {
        for run in runs.into_iter().filter(|run| !run.is_ended()) {
            self.expect(format!("{}, which is {}: ended", run.id(), run.status()), 1);
        }
    }

    /// Adds the rows of a service's view `books (entry, amount)` to what was found.
    pub async fn read(&mut self, service: &Service) -> Fallible {
        let rows = sqlx::query_as::<_, (String, i64)>("SELECT entry, amount FROM books");
        for (entry, amount) in rows.fetch_all(&service.db).await? {
            self.0.entry(entry).or_default().found += amount;
        }
        Ok(())
    }

    /// Fails, and prints the differences, if there are any.
    pub fn reconcile(self) -> Fallible {
        let wrong: Vec<_> = self.0.iter().filter(|(_, it)| it.expected != it.found).collect();
        for (entry, Entry { expected, found }) in wrong.iter().take(DIFFERENCES_SHOWN) {
            eprintln!("{}: expected {expected}, found {found}", printable(entry));
        }
        if !wrong.is_empty() {
            return Err(format!("the books differ in {} entries", wrong.len()).into());
        }
        println!("The books balance: {} entries agree with the sagas' outcomes.", self.0.len());
        Ok(())
    }
}
