//! A transport on which a model delivers empty messages from rank 1.

use crate::progress::system::{clear, new_event, signal};
use crate::wire::plain_eager;
use crate::{Directory, Envelope, Module, Pml, PmlParams, ProgressMode, Setup};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Arc, Mutex};
use weft_btl::sync::model::{in_kernel, sleep_until};
use weft_btl::{
    Attributes, Btl, Descriptor, Header, Operations, Rank, Refusal, Sent, Sink, Sweep, Wakeups,
};

#[derive(Default)]
struct Letterbox {
    letters: Vec<Header>,
    delivered: u32,
    armed: bool,
    announced: bool,
}

#[derive(Clone)]
pub struct Post {
    letterbox: Arc<Mutex<Letterbox>>,
    bell: Arc<OwnedFd>,
}

impl Post {
    pub fn open(mode: ProgressMode) -> (Arc<Pml>, Self) {
        let post = Self { letterbox: Arc::default(), bell: new_event().unwrap().into() };
        let setup = Setup {
            rank: 0,
            size: 2,
            modules: vec![Module { component: "post".into(), btl: Box::new(post.clone()) }],
            directory: Box::new(post.clone()),
            params: PmlParams { yield_when_idle: Some(true), ..PmlParams::default() },
            survives_losses: false,
        };
        let pml = Pml::new(setup, Some(0)).unwrap();
        pml.lock().attend();
        pml.raise_mode(mode).unwrap();
        (pml, post)
    }

    fn with<T>(&self, change: impl FnOnce(&mut Letterbox) -> T) -> T {
        in_kernel(|| change(&mut self.letterbox.lock().unwrap()))
    }

    pub fn deliver(&self, tag: i32) {
        let was_armed = self.with(|letterbox| {
            let sequence = (crate::protocol::FIRST_SEQUENCE as u32) + letterbox.delivered;
            letterbox.letters.push(plain_eager(sequence, Envelope { context: 0, source: 1, tag }));
            letterbox.delivered += 1;
            letterbox.armed
        });
        if was_armed {
            signal(&self.bell);
        }
    }

    pub fn wait_until_taken(&self) {
        sleep_until(|| self.letterbox.lock().unwrap().letters.is_empty());
    }
}

impl Directory for Post {
    fn address(&mut self, _peer: Rank, _component: &str) -> Result<Option<Vec<u8>>, String> {
        Ok(None)
    }
}

impl Btl for Post {
    fn attributes(&self) -> Attributes {
        Attributes {
            exclusivity: 0,
            latency: 0,
            bandwidth: 1,
            operations: Operations::default(),
            eager_limit: 128,
            max_send_size: 128,
            pipelining_from: usize::MAX,
            min_rdma_size: 0,
            max_rdma_size: 0,
        }
    }

    fn address(&self) -> &[u8] {
        &[]
    }

    fn connect(&mut self, _peer: Rank, _address: &[u8]) -> bool {
        false
    }

    fn disconnect(&mut self, _peer: Rank) {}

    fn send_inline(&mut self, _: &mut Descriptor, _: &Header, _: &[u8]) -> Result<Sent, Refusal> {
        unreachable!("the models only receive")
    }

    fn alloc(&mut self, _: &Descriptor, _: usize) -> Result<&mut [u8], Refusal> {
        unreachable!("the models only receive")
    }

    fn send(&mut self, _: &mut Descriptor, _: &Header) -> Result<Sent, Refusal> {
        unreachable!("the models only receive")
    }

    fn poll(&mut self, _sweep: Sweep, sink: &mut dyn Sink) -> bool {
        let letters = self.with(|letterbox| std::mem::take(&mut letterbox.letters));
        letters.iter().for_each(|header| _ = sink.fragment(1, header, &[]));
        !letters.is_empty()
    }

    fn wakeups(&self) -> Wakeups {
        Wakeups { traffic: self.bell.as_raw_fd(), alarm: Wakeups::NONE }
    }

    fn arm(&mut self) -> bool {
        self.with(|letterbox| {
            letterbox.armed |= letterbox.letters.is_empty();
            letterbox.letters.is_empty()
        })
    }

    fn attend(&mut self, sink: &mut dyn Sink) {
        clear(&self.bell);
        let was_announced = self.with(|letterbox| {
            letterbox.armed = false;
            std::mem::replace(&mut letterbox.announced, true)
        });
        if !was_announced {
            sink.connected(1);
        }
    }
}
