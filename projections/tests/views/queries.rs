//! Get, range, prefix and paging.

use std::ops::Bound::{Excluded, Included};

use sagafold_projections::{Key, Projection, Scan, Table, View};
use tempfile::{TempDir, tempdir};

use crate::rig::*;

const PAIRS: Table<(u8, i32), ()> = Table::new("pairs");
const WORDS: Table<String, ()> = Table::compact("pair");

async fn filled() -> (View, TempDir) {
    let (engine, dir) = (in_memory().await, tempdir().unwrap());
    run(&engine, 0..1).await;
    let projection = Projection::new("fixed", 1, |_, rows| {
        for key in [(1, -1), (1, 0), (1, i32::MAX), (2, 5), (255, 1), (255, i32::MAX)] {
            rows.put(PAIRS, &key, ());
        }
        ["", "a", "ab", "b", "ä"].iter().for_each(|&word| rows.put(WORDS, &word.into(), ()));
        Ok(())
    });
    let (_, view) = open(&engine, dir.path(), projection).await;
    view.caught_up().await.unwrap();
    (view, dir)
}

fn keys<K: Key>(scan: Scan<'_, K, ()>) -> Vec<K> {
    scan.map(|row| row.unwrap().0).collect()
}

#[tokio::test]
async fn scans_keep_to_their_bounds_and_their_table() {
    let (view, _dir) = filled().await;
    view.read(|rows| {
        assert_eq!((rows.get(PAIRS, &(2, 5))?, rows.get(PAIRS, &(2, 6))?), (Some(()), None));
        assert_eq!(keys(rows.range(PAIRS, (1, 0)..(2, 5))), [(1, 0), (1, i32::MAX)]);
        let bounds = (Excluded((1, 0)), Included((2, 5)));
        assert_eq!(keys(rows.range(PAIRS, bounds).descending()), [(2, 5), (1, i32::MAX)]);
        assert_eq!(keys(rows.range(PAIRS, (2, 5)..(1, 0))), []);
        assert_eq!(keys(rows.prefix(PAIRS, &255)), [(255, 1), (255, i32::MAX)]);
        assert_eq!(keys(rows.prefix(WORDS, "a")), ["a", "ab"]);
        assert_eq!(keys(rows.range(WORDS, ..).descending()), ["ä", "b", "ab", "a", ""]);
        Ok(())
    })
    .await
    .unwrap();
}

#[tokio::test]
async fn pages_cover_a_scan_once_in_either_direction() {
    let (view, _dir) = filled().await;
    for (descending, size) in [(false, 1), (false, 3), (true, 2), (true, 9)] {
        let (mut seen, mut after) = (Vec::new(), None);
        while seen.is_empty() || after.is_some() {
            let page = view.read(|rows| {
                let scan = rows.prefix(PAIRS, &1).after(after.as_ref());
                if descending { scan.descending() } else { scan }.page(size)
            });
            let page = page.await.unwrap();
            assert!((1..=size).contains(&page.rows.len()));
            seen.extend(page.rows.iter().map(|((_, number), ())| *number));
            after = page.next;
        }
        assert_eq!(seen, if descending { [i32::MAX, 0, -1] } else { [-1, 0, i32::MAX] });
    }
}
