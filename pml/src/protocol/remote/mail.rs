//! Active messages at their target: collected under the lock, and handled outside it in batches.

use super::WINDOW;
use crate::protocol::{Chore, Protocol};
use crate::slots::Id;
use crate::wire::{Note, Violation};
use crate::{Fault, HOLD_LIMIT, Handler, Landing, PAYLOADS, Pattern};
use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;
use std::any::Any;
use std::mem;
use weft_btl::hint::{likely, usually};
use weft_btl::{Rank, copy_bytes};
use weft_datatype::Buffer;

/// What a message with `len` bytes in its packet takes of a window, or of the hold.
#[inline]
pub(crate) fn window_cost(len: usize) -> u64 {
    (len + 64) as u64
}

#[derive(Clone, Copy)]
pub(super) struct Letter {
    source: Rank,
    /// The handler's place on the desk.
    handler: u32,
    call: Id,
    /// Its header, and then its data, are next among the bytes of its box.
    header_len: u32,
    data_len: u32,
    /// Its data is only a [`Payload`], which tells of the real data.
    is_long: bool,
    /// It has been held, and so has left its sender's window.
    was_held: bool,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Payload {
    len: u64,
    tag: i64,
}

impl Letter {
    /// For a message whose header and data are `bytes`. It still names its handler by id.
    #[inline(always)]
    pub fn short(
        source: Rank,
        handler: u32,
        header_len: usize,
        call: Id,
        bytes: &[u8],
    ) -> Result<Self, Violation> {
        let data_len = bytes.len().checked_sub(header_len).ok_or(Violation::WrongLength)? as u32;
        let header_len = header_len as u32;
        Ok(Self { source, handler, call, header_len, data_len, is_long: false, was_held: false })
    }

    #[inline(always)]
    fn cost(&self) -> u64 {
        window_cost(
            self.header_len as usize + if self.is_long { 0 } else { self.data_len as usize },
        )
    }
}

#[derive(Default)]
struct Mailbox {
    letters: Vec<Letter>,
    bytes: Vec<u8>,
}

impl Mailbox {
    #[inline(always)]
    fn push(&mut self, letter: Letter, bytes: &[u8]) {
        self.bytes.reserve(bytes.len());
        self.letters.push(letter);
        // SAFETY: there is room for the bytes at the end, and they are written before they count.
        unsafe {
            let len = self.bytes.len();
            copy_bytes(bytes.as_ptr(), self.bytes.as_mut_ptr().add(len), bytes.len());
            self.bytes.set_len(len + bytes.len());
        }
    }
}

/// A long message whose data has a place to go.
pub(crate) struct Landed {
    letter: Letter,
    header: Vec<u8>,
    owner: Box<dyn Any + Send>,
    pub is_whole: bool,
}

/// The handlers and a batch of work for them. The thread that runs them takes it out of the lock.
#[derive(Default)]
pub(crate) struct Desk {
    handlers: Vec<Box<dyn Handler>>,
    batch: Mailbox,
    landed: Vec<Landed>,
    /// The long messages of the batch, to be received.
    pub landings: Vec<(Pattern, Buffer, Landed)>,
    /// The calls of the long messages that have been handled.
    handled: Vec<(Rank, Id)>,
}

pub(crate) struct Mail {
    places: FxHashMap<u32, u32>,
    /// The id and the place of the handler that had the last letter.
    latest: Option<(u32, u32)>,
    desk: Option<Box<Desk>>,
    /// Stands in for the desk while a thread has that.
    tray: Desk,
    /// The desk, or else the tray, has work.
    has_work: bool,
    /// By the id of a handler that is not registered.
    held: FxHashMap<u32, Mailbox>,
    held_cost: u64,
    has_warned: bool,
}

impl Default for Mail {
    fn default() -> Self {
        Self {
            places: FxHashMap::default(),
            latest: None,
            desk: Some(Box::default()),
            tray: Desk::default(),
            has_work: false,
            held: FxHashMap::default(),
            held_cost: 0,
            has_warned: false,
        }
    }
}

impl Mail {
    #[inline]
    pub fn has_handlers(&self) -> bool {
        !self.places.is_empty()
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        !self.has_work
    }

    /// Where work goes.
    #[inline(always)]
    fn inbox(&mut self) -> &mut Desk {
        self.has_work = true;
        self.desk.as_deref_mut().unwrap_or(&mut self.tray)
    }

    pub fn land(&mut self, landed: Landed) {
        self.inbox().landed.push(landed);
    }

    /// Gives the handler back if its id is taken.
    pub fn register(&mut self, id: u32, handler: Box<dyn Handler>) -> Result<(), Box<dyn Handler>> {
        if self.places.contains_key(&id) {
            return Err(handler);
        }
        let place = self.places.len() as u32;
        self.places.insert(id, place);
        let Mailbox { letters, bytes } = self.held.remove(&id).unwrap_or_default();
        self.held_cost -= letters.iter().map(Letter::cost).sum::<u64>();
        let Desk { handlers, batch, .. } = self.inbox();
        handlers.push(handler);
        batch.letters.extend(letters.iter().map(|&it| Letter {
            handler: place,
            was_held: true,
            ..it
        }));
        batch.bytes.extend(bytes);
        Ok(())
    }

    /// The desk with all that waits, unless nothing does or another thread has it.
    #[inline(always)]
    pub fn take_desk(&mut self) -> Option<Box<Desk>> {
        if self.is_empty() {
            return None;
        }
        let desk = self.desk.take()?;
        self.has_work = false;
        Some(desk)
    }

    /// Takes an empty desk back, and moves what has come meanwhile onto it.
    #[inline(always)]
    fn put_back(&mut self, mut desk: Box<Desk>) {
        if self.has_work {
            mem::swap(&mut desk.batch, &mut self.tray.batch);
            desk.handlers.append(&mut self.tray.handlers);
            desk.landed.append(&mut self.tray.landed);
        }
        // There is one desk, so there is nothing here to drop.
        mem::forget(self.desk.replace(desk));
    }

    fn place_of(&mut self, id: u32) -> Option<u32> {
        Some(self.latest.insert((id, *self.places.get(&id)?)).1)
    }

    /// Takes a letter for the latest handler, if the desk has room for it.
    #[inline(always)]
    pub(super) fn take_express(&mut self, letter: Letter, bytes: &[u8]) -> Option<()> {
        let (id, handler) = self.latest?;
        usually(id == letter.handler)?;
        let batch = &mut self.desk.as_deref_mut()?.batch;
        usually(batch.letters.len() != batch.letters.capacity())?;
        usually(bytes.len() <= batch.bytes.capacity().wrapping_sub(batch.bytes.len()))?;
        batch.push(Letter { handler, ..letter }, bytes);
        self.has_work = true;
        Some(())
    }
}

impl Payload {
    fn of(data: &[u8]) -> Self {
        bytemuck::pod_read_unaligned(data)
    }

    fn pattern(self, source: Rank) -> Pattern {
        Pattern {
            context: PAYLOADS,
            source: source as i32,
            tag: self.tag as i32,
            peer: Some(source),
        }
    }
}

#[inline(never)]
fn announce(
    handler: &mut dyn Handler,
    letter: &Letter,
    header: &[u8],
    data: &[u8],
    landings: &mut Vec<(Pattern, Buffer, Landed)>,
) {
    let payload = Payload::of(data);
    let Landing { room, owner } = handler.announced(letter.source, header, payload.len as usize);
    let landed = Landed { letter: *letter, header: header.to_vec(), owner, is_whole: false };
    landings.push((payload.pattern(letter.source), room.into(), landed));
}

impl Desk {
    #[inline(always)]
    pub fn run_handlers(&mut self) {
        let mut bytes = self.batch.bytes.as_slice();
        for letter in &self.batch.letters {
            let (header, data);
            (header, bytes) = bytes.split_at(letter.header_len as usize);
            (data, bytes) = bytes.split_at(letter.data_len as usize);
            let handler = &mut *self.handlers[letter.handler as usize];
            if likely(!letter.is_long) {
                handler.arrived(letter.source, header, data);
            } else {
                announce(handler, letter, header, data, &mut self.landings);
            }
        }
        if !self.landed.is_empty() {
            self.report_landings();
        }
    }

    #[inline(never)]
    fn report_landings(&mut self) {
        for Landed { letter, header, owner, .. } in self.landed.drain(..).filter(|it| it.is_whole) {
            self.handlers[letter.handler as usize].landed(letter.source, &header, owner);
            self.handled.push((letter.source, letter.call));
        }
    }
}

impl Protocol {
    pub(super) fn on_long(
        &mut self,
        source: Rank,
        handler: u32,
        call: Id,
        (len, tag): (usize, i32),
        header: &[u8],
    ) -> Result<(), Violation> {
        let payload = Payload { len: len as u64, tag: tag.into() };
        let bytes = [header, bytemuck::bytes_of(&payload)].concat();
        let letter = Letter::short(source, handler, header.len(), call, &bytes)?;
        self.sort(Letter { is_long: true, ..letter }, &bytes);
        Ok(())
    }

    /// Takes a letter that still names its handler by id.
    pub(super) fn sort(&mut self, letter: Letter, bytes: &[u8]) {
        let mail = &mut self.remote.mail;
        let Some(handler) = mail.place_of(letter.handler) else {
            return self.hold(letter, bytes);
        };
        mail.inbox().batch.push(Letter { handler, ..letter }, bytes);
    }

    /// A held letter leaves its sender's window, so that it holds up no other handler's.
    fn hold(&mut self, letter: Letter, bytes: &[u8]) {
        self.reopen_window(letter.source, letter.cost());
        let mail = &mut self.remote.mail;
        if mail.held_cost + letter.cost() <= HOLD_LIMIT as u64 {
            mail.held_cost += letter.cost();
            return mail.held.entry(letter.handler).or_default().push(letter, bytes);
        }
        if !mem::replace(&mut mail.has_warned, true) {
            self.peers.chore(Chore::WarnOfHold(letter.handler));
        }
        if letter.is_long {
            let payload = Payload::of(&bytes[letter.header_len as usize..]);
            let discard = self.receive(payload.pattern(letter.source), Buffer::EMPTY);
            self.requests.release(discard);
        }
        self.refuse(letter.source, letter.call, Fault::NoHandler(letter.handler));
    }

    #[inline]
    fn reopen_window(&mut self, rank: Rank, cost: u64) {
        let owed = &mut self.peers.get(rank).dealings.window_owed;
        *owed += cost;
        if *owed > WINDOW / 4 {
            let amount = mem::take(owed);
            self.reply(rank, Note::Window(amount));
        }
    }

    /// Takes the desk back, and tells the senders what its handlers have done.
    #[inline]
    pub fn return_desk(&mut self, mut desk: Box<Desk>) {
        for letter in &desk.batch.letters {
            if !letter.was_held {
                self.reopen_window(letter.source, letter.cost());
            }
            if !letter.is_long {
                self.confirm(letter.source, letter.call);
            }
        }
        while let Some((rank, call)) = desk.handled.pop() {
            self.confirm(rank, call);
        }
        desk.batch.letters.clear();
        desk.batch.bytes.clear();
        self.remote.mail.put_back(desk);
    }

    #[inline]
    fn confirm(&mut self, rank: Rank, call: Id) {
        if call != Id::NONE {
            self.reply(rank, Note::Answer { call, fault: None });
        }
    }
}
