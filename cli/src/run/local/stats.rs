//! The table that `--stats` prints.

use std::fmt::Write;

use weft_rte::pmi::Flow;

const HEADINGS: [&str; 6] = ["from", "to", "transport", "protocol", "messages", "bytes"];

pub fn table(flows: &[Flow]) -> String {
    let mut flows: Vec<_> = flows.iter().collect();
    flows.sort_unstable();
    let row = |flow: &Flow| {
        let [from, to, messages, bytes] =
            [flow.from.into(), flow.to.into(), flow.messages, flow.bytes]
                .map(|n: u64| n.to_string());
        let [transport, protocol] =
            [&flow.transport, &flow.protocol].map(|name| name.escape_debug().to_string());
        [from, to, transport, protocol, messages, bytes]
    };
    let rows: Vec<_> =
        [HEADINGS.map(String::from)].into_iter().chain(flows.into_iter().map(row)).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let widths: [usize; 6] = std::array::from_fn(width);
    let mut table = "what the ranks that finalized have sent".to_owned();
    for row in &rows {
        table.push('\n');
        for (cell, width) in row.iter().zip(widths) {
            let _ = write!(table, "  {cell:>width$}");
        }
    }
    table
}
