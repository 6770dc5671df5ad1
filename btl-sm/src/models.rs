//! The ring and the doorbell, under loom.

use crate::SharedMemory;
use crate::module::Module;
use crate::pages::Pages;
use crate::ring::{Consumer, INLINE, Producer, Shape};
use loom::cell::Cell;
use rustix::event::{PollFd, PollFlags, Timespec};
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, LazyLock};
use weft_btl::conformance::Log;
use weft_btl::sync::model::{check, spawn};
use weft_btl::sync::{fence, thread::yield_now};
use weft_btl::{Attributes, Btl, Component, Descriptor, Header, Job, Priority, Sweep};

/// Loom cannot see the ring's bytes, so each place in the ring has a cell that is used along with
/// them. The model fails if a write and a read of one cell are not ordered.
struct Shadows([Cell<u8>; 2]);

// SAFETY: loom checks every access.
unsafe impl Sync for Shadows {}

/// A ring far smaller than any real one, so that a few fragments wrap it.
fn shape(slots: u32, bulk_bytes: u32) -> Shape {
    bytemuck::cast([bulk_bytes, slots, 0, 0])
}

fn stream_across_a_wrap(shape: Shape, len: usize) {
    const FRAGMENTS: u8 = 4;
    let (mut producer, file) = Producer::create(shape).unwrap();
    let mut consumer = Consumer::map(file, shape).unwrap();
    let written = Arc::new(Shadows([0, 0].map(Cell::new)));
    let read = Arc::clone(&written);
    let producer = spawn(move || {
        for serial in 0..FRAGMENTS {
            let write = |room: &mut [u8]| {
                room.fill(serial);
                written.0[usize::from(serial % 2)].set(serial);
            };
            while !producer.push_with(&Header([serial.into(); 3]), len, 0, write) {
                yield_now();
            }
        }
    });
    for serial in 0..FRAGMENTS {
        let check = |fragment: crate::ring::Fragment| {
            assert_eq!(read.0[usize::from(serial % 2)].get(), serial);
            assert_eq!(*fragment.header, Header([serial.into(); 3]));
            assert_eq!(fragment.payload, vec![serial; len]);
        };
        while consumer.pop(check).is_none() {
            yield_now();
        }
    }
    producer.join().unwrap();
}

#[test]
fn a_slot_is_never_read_early_or_overwritten_early() {
    check(3, || stream_across_a_wrap(shape(2, 1024), INLINE));
}

#[test]
fn nor_is_a_long_payload() {
    check(3, || stream_across_a_wrap(shape(8, 128), INLINE + 1));
}

/// One rank's module, linked to the other's by rings of one slot.
struct End {
    module: Module,
    log: Log,
}

// SAFETY: a log's only pointer is to memory that it watches, and this one watches none.
unsafe impl Send for End {}

impl End {
    fn pair() -> [Self; 2] {
        fn job(rank: u32) -> Job {
            Job { rank, size: 2, local_size: 2, host: [1; 16], secret: [2; 32] }
        }
        static ATTRIBUTES: LazyLock<Attributes> = LazyLock::new(|| {
            SharedMemory::open(&job(0), &Default::default()).unwrap()[0].attributes()
        });
        let open =
            |rank| Module::new(&job(rank), *ATTRIBUTES, shape(1, 128), Pages::new(false)).unwrap();
        let [mut a, mut b] = [0, 1].map(|rank| Self { module: open(rank), log: Log::default() });
        assert!(a.module.connect(1, b.module.address()));
        b.module.attend(&mut b.log);
        a.module.attend(&mut a.log);
        [a, b]
    }

    /// Polls and sleeps, as a waiter does, until `is_done`. A lost wake-up leaves it in the sleep
    /// for ever, which loom reports as a model with too many branches.
    fn wait(&mut self, mut is_done: impl FnMut(&mut Self) -> bool) {
        while !is_done(self) {
            if !self.module.poll(Sweep::Full, &mut self.log) && self.module.arm() {
                while !self.bell_rings() {
                    yield_now();
                }
                fence(SeqCst); // The kernel's.
                self.module.attend(&mut self.log);
            }
        }
    }

    fn bell_rings(&self) -> bool {
        // SAFETY: the module keeps its wake-ups open.
        let bell = unsafe { BorrowedFd::borrow_raw(self.module.wakeups().traffic) };
        rustix::event::poll(&mut [PollFd::new(&bell, PollFlags::IN)], Some(&Timespec::default()))
            == Ok(1)
    }
}

#[test]
fn a_sleeper_is_woken_for_each_fragment_and_for_room() {
    check(2, || {
        let [mut sender, mut receiver] = End::pair();
        let sender = spawn(move || {
            for _ in 0..2 {
                let descriptor = &mut Descriptor::new(1, Priority::High);
                sender
                    .wait(|it| it.module.send_inline(descriptor, &Header::default(), &[]).is_ok());
            }
            sender
        });
        receiver.wait(|it| it.log.fragments.len() == 2);
        sender.join().unwrap();
    });
}
