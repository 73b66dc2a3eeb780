//! Columns that line up.

use super::Text;

const GAP: usize = 2;

/// Rows of text. The last cell of a row takes the rest of its line, and widens no column.
#[derive(Default)]
pub struct Table {
    rows: Vec<Vec<Text>>,
    /// The columns that hold numbers.
    flush_right: Vec<usize>,
}

impl Table {
    /// A table with a row of headings. For one without, use `default`.
    pub fn new<'a>(headings: impl IntoIterator<Item = &'a str>) -> Self {
        let mut table = Self::default();
        table.row(headings.into_iter().map(Text::dim));
        table
    }

    /// Aligns these columns, counted from 0, to the right.
    pub fn numbers(mut self, columns: impl IntoIterator<Item = usize>) -> Self {
        self.flush_right.extend(columns);
        self
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Text>) {
        self.rows.push(cells.into_iter().collect());
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = Text> {
        let mut widths = vec![0; self.rows.iter().map(Vec::len).max().unwrap_or(0)];
        for row in &self.rows {
            for (column, cell) in row.iter().enumerate() {
                if column + 1 < row.len() || self.flush_right.contains(&column) {
                    widths[column] = cell.width().max(widths[column]);
                }
            }
        }
        self.rows.iter().map(move |row| {
            row.iter().enumerate().fold(Text::default(), |line, (column, cell)| {
                let spare = widths[column].saturating_sub(cell.width());
                let before = if self.flush_right.contains(&column) { spare } else { 0 };
                line + " ".repeat(before) + cell.clone() + " ".repeat(spare - before + GAP)
            })
        })
    }
}
