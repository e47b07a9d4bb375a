//! A spreadsheet runs a cell that starts like a formula. An apostrophe before it keeps it text.

fn needs_mark(cell: &str) -> bool {
    cell.trim_start_matches('\'').trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
        || cell.trim_start_matches('\'').starts_with(['\t', '\r', '\n'])
}

pub(crate) fn marked(cell: &str) -> String {
    if needs_mark(cell) { format!("'{cell}") } else { cell.into() }
}

/// Undoes [`marked`].
pub(crate) fn unmarked(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| needs_mark(rest)).unwrap_or(cell)
}
