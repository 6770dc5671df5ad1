//! Puts what a rank waits for into words.

use std::collections::BTreeMap;

use weft_pml::{ANY_SOURCE, ANY_TAG, Envelope, Pending, PendingKind};

use super::Wait;
use crate::{Context, Lane};

/// The names that the user has given communicators, by context.
pub type Names = BTreeMap<u64, String>;

/// The most lines of one kind.
const SHOWN: usize = 4;

/// Lines, of which the first completes "rank N ...".
pub fn describe<'a>(
    waits: impl Iterator<Item = &'a Wait>,
    backlog: &[Pending],
    names: &Names,
) -> String {
    let (mut lines, mut awaited) = (Vec::new(), Vec::new());
    for wait in waits {
        let start = if lines.is_empty() { "waits" } else { "and on another thread" };
        let call = wait.call.as_ref().map_or_default(|call| format!(" in {call}"));
        let object = wait.awaited.map(|it| format!(" {}", purpose(it, names))).unwrap_or_default();
        lines.push(format!("{start}{call}{object}"));
        awaited.extend(wait.awaited);
    }
    let (unmatched, started): (Vec<Pending>, Vec<_>) =
        backlog.iter().partition(|it| it.kind == PendingKind::Unmatched);
    let others: Vec<_> = started.into_iter().filter(|it| !awaited.contains(it)).collect();
    list(&mut lines, &others, |it| format!("has yet {}", purpose(*it, names)));

    let wanted = awaited.iter().chain(&others).filter(|it| it.kind != PendingKind::Send);
    let wanted: Vec<_> = wanted.take(4 * SHOWN).collect();
    let hint = |message: &Pending| wanted.iter().find_map(|wanted| near_miss(wanted, message));
    let mut unmatched: Vec<_> = unmatched.iter().map(|message| (message, hint(message))).collect();
    unmatched.sort_by_key(|(_, hint)| hint.is_none());
    list(&mut lines, &unmatched, |&(message, hint)| {
        let hint = hint.map_or_default(|part| format!("; only its {part} differs"));
        format!("holds an unmatched message of {}{hint}", purpose(*message, names))
    });
    lines.join("\n")
}

fn list<T>(lines: &mut Vec<String>, items: &[T], line: impl Fn(&T) -> String) {
    lines.extend(items.iter().take(SHOWN).map(line));
    if items.len() > SHOWN {
        let bound = if items.len() >= super::BACKLOG { "at least " } else { "" };
        lines.push(format!("(and {bound}{} more)", items.len() - SHOWN));
    }
}

fn purpose(Pending { kind, peer, envelope, len }: Pending, names: &Names) -> String {
    let peer = match peer {
        None => "any rank".to_owned(),
        Some(rank) if kind == PendingKind::Send || rank as i32 == envelope.source => {
            format!("rank {rank}")
        }
        Some(rank) => format!("rank {rank} (source {})", envelope.source),
    };
    let address = address(envelope, names);
    match kind {
        PendingKind::Send => format!("to send {len} bytes to {peer} {address}"),
        PendingKind::Receive => format!("to receive up to {len} bytes from {peer} {address}"),
        PendingKind::Probe => format!("to find a message from {peer} {address}"),
        PendingKind::Unmatched => format!("{len} bytes from {peer} {address}"),
    }
}

fn address(Envelope { context, tag, .. }: Envelope, names: &Names) -> String {
    if context == weft_pml::PAYLOADS {
        return "in an active message".into();
    }
    let (context, lane) = Context::split(context);
    let communicator = match (names.get(&context.to_bits()), context) {
        // Quoting also keeps a name from passing for more lines, or for a terminal's commands.
        (Some(name), _) => format!("{name:?}"),
        (None, Context::WORLD) => "MPI_COMM_WORLD".to_owned(),
        (None, Context::ALONE) => "MPI_COMM_SELF".to_owned(),
        (None, _) => format!("communicator {context}"),
    };
    match tag {
        _ if lane == Lane::Partitioned as u64 => {
            format!("in a partitioned transfer on {communicator}")
        }
        _ if lane != Lane::PointToPoint as u64 => format!("in a collective on {communicator}"),
        ANY_TAG => format!("with any tag on {communicator}"),
        _ => format!("with tag {tag} on {communicator}"),
    }
}

/// The one part of a user's message that keeps a receive from taking it.
fn near_miss(wanted: &Pending, message: &Pending) -> Option<&'static str> {
    let (want, have) = (wanted.envelope, message.envelope);
    if [want, have].iter().any(|it| Context::split(it.context).1 != Lane::PointToPoint as u64) {
        return None;
    }
    let same_source = want.source == ANY_SOURCE || wanted.peer == message.peer;
    match (want.context == have.context, same_source, want.tag == ANY_TAG || want.tag == have.tag) {
        (false, true, true) => Some("communicator"),
        (true, false, true) => Some("source"),
        (true, true, false) => Some("tag"),
        _ => None,
    }
}
