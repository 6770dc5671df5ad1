//! Active messages: each runs a handler at its target.

use super::{Endpoint, Region};
use crate::lifecycle::{end_job, or_end_job};
use crate::plain::{fit, lend_bytes};
use crate::{Error, Result};
use std::any::Any;
use std::ptr;
use weft_pml::{Critical, LONGEST_HEADER, LONGEST_SHORT, Landing, Rank, Remote};

/// An active message, whole. Its bytes may have any alignment; see [`from_bytes`](crate::from_bytes).
///
/// ```
/// # weft::run(|weft| { let endpoint = weft.endpoint();
/// endpoint.register(1, |message: weft::Message| {
///     assert_eq!((message.source, message.header), (0, &b"GET"[..]));
///     assert_eq!(message.data, b"/index");
/// })?;
/// endpoint.send_confirmed(0, 1, b"GET", b"/index")?;
/// # Ok(()) });
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Message<'a> {
    /// The sender's rank in the job.
    pub source: usize,
    /// Up to 64 bytes, which come ahead of the data.
    pub header: &'a [u8],
    /// The rest.
    pub data: &'a [u8],
}

/// A long active message, whose data comes separately.
///
/// ```
/// # weft::run(|weft| { let endpoint = weft.endpoint();
/// use weft::{Announcement, Destination, Handler, Message};
///
/// /// Takes no message above a megabyte.
/// struct Picky;
///
/// impl Handler for Picky {
///     fn arrived(&mut self, message: Message) {
///         assert!(message.data.len() <= 1 << 20);
///     }
///
///     fn announced(&mut self, long: Announcement) -> Destination {
///         if long.len > 1 << 20 { Destination::Discard } else { Destination::Buffer(Vec::new()) }
///     }
/// }
/// endpoint.register(1, Picky)?;
/// endpoint.send_confirmed(0, 1, &[], &vec![0; 2 << 20])?;
/// # Ok(()) });
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Announcement<'a> {
    /// The sender's rank in the job.
    pub source: usize,
    /// The message's header.
    pub header: &'a [u8],
    /// The length of its data in bytes.
    pub len: usize,
}

/// Where the data of a long active message is to go.
///
/// ```
/// # weft::run(|weft| { let endpoint = weft.endpoint();
/// use weft::{Announcement, Destination, Handler, Message};
///
/// /// Lands long messages in buffers that it has used before.
/// struct Thrifty(Vec<Vec<u8>>);
///
/// impl Handler for Thrifty {
///     fn arrived(&mut self, _: Message) {}
///
///     fn announced(&mut self, _: Announcement) -> Destination {
///         Destination::Buffer(self.0.pop().unwrap_or_default())
///     }
///
///     fn landed(&mut self, long: Announcement, destination: Destination) {
///         if let Destination::Buffer(data) = destination {
///             assert_eq!(data.len(), long.len);
///             self.0.push(data);
///         }
///     }
/// }
/// endpoint.register(1, Thrifty(Vec::new()))?;
/// endpoint.send_confirmed(0, 1, &[], &[0; 9000])?;
/// endpoint.send_confirmed(0, 1, &[], &[0; 5000])?;
/// # Ok(()) });
/// ```
#[derive(Debug)]
pub enum Destination {
    /// It replaces the contents of this buffer, which grows only if it must.
    Buffer(Vec<u8>),
    /// To this offset in a region. The job ends if it does not fit.
    Region(Region, usize),
    /// Nowhere.
    Discard,
}

/// Takes the active messages for one id. Any `FnMut(Message)` is one, which gets them all whole.
///
/// Handlers run one at a time, on a thread that is inside a call or on the helper thread. They may
/// send active messages, put, start [operations](crate::Operation) and add to counters, but cannot
/// block: the endpoint's other calls fail with [`Error::InHandler`], and a communicator's call that
/// has to wait ends the job. So does a panic.
///
/// ```
/// use weft::{Announcement, Destination, Handler, Message, Region};
///
/// /// Stores each message's data at the offset in its header.
/// struct Store(Region, weft::Counter);
///
/// impl Handler for Store {
///     fn arrived(&mut self, message: Message) {
///         self.0.write(weft::from_bytes(message.header).unwrap(), message.data).unwrap();
///         self.1.add(1);
///     }
///
///     fn announced(&mut self, long: Announcement) -> Destination {
///         Destination::Region(self.0.clone(), weft::from_bytes(long.header).unwrap())
///     }
///
///     fn landed(&mut self, _: Announcement, _: Destination) {
///         self.1.add(1);
///     }
/// }
///
/// # weft::run(|weft| { let endpoint = weft.endpoint();
/// let (region, stored) = (endpoint.region(1 << 20)?, endpoint.counter());
/// endpoint.register(1, Store(region.clone(), stored.clone()))?;
/// endpoint.send(0, 1, weft::as_bytes(&[16usize]), &[7; 100_000])?;
/// stored.wait(1, None)?;
/// assert_eq!(region.read_one::<[u8; 2]>(15)?, [0, 7]);
/// # Ok(()) });
/// ```
///
/// A handler may run on another thread:
///
/// ```compile_fail,E0277
/// # fn wrong(endpoint: weft::Endpoint) {
/// let seen = std::rc::Rc::new(std::cell::Cell::new(0));
/// endpoint.register(1, move |_: weft::Message| seen.set(1));
/// # }
/// ```
///
/// And it only borrows the message:
///
/// ```compile_fail,E0521
/// # fn wrong(endpoint: weft::Endpoint) {
/// let mut kept: Vec<&[u8]> = Vec::new();
/// endpoint.register(1, move |message: weft::Message| kept.push(message.data));
/// # }
/// ```
pub trait Handler: Send + 'static {
    /// A message with up to 4096 bytes of data has come.
    fn arrived(&mut self, message: Message<'_>);

    /// A longer one is on its way. By default it goes to a new buffer.
    fn announced(&mut self, _long: Announcement<'_>) -> Destination {
        Destination::Buffer(Vec::new())
    }

    /// Its data is in place. By default a buffer's is passed to [`arrived`](Self::arrived).
    /// Later messages may have been handled meanwhile. If its sender is lost, this is not called.
    fn landed(&mut self, long: Announcement<'_>, destination: Destination) {
        if let Destination::Buffer(data) = destination {
            self.arrived(Message { source: long.source, header: long.header, data: &data });
        }
    }
}

impl<F: FnMut(Message<'_>) + Send + 'static> Handler for F {
    #[inline(always)]
    fn arrived(&mut self, message: Message<'_>) {
        self(message);
    }
}

/// A user's handler, as the messaging layer calls it.
struct Registered<H>(H);

const HANDLER: &str = "an active message's handler";

impl<H: Handler> weft_pml::Handler for Registered<H> {
    fn arrived(&mut self, source: Rank, header: &[u8], data: &[u8]) {
        or_end_job(HANDLER, || self.0.arrived(Message { source: source as usize, header, data }));
    }

    fn announced(&mut self, source: Rank, header: &[u8], len: usize) -> Landing {
        let long = Announcement { source: source as usize, header, len };
        // With small fragments a short message may travel as a long one. The user is not to know.
        let mut destination = match len {
            ..=LONGEST_SHORT => Destination::Buffer(Vec::new()),
            _ => or_end_job(HANDLER, || self.0.announced(long)),
        };
        // SAFETY: the landing owns the memory, which does not move with it, and nothing but a
        // region's atomics touches that until the data has landed.
        let room = unsafe { lend_bytes(room_in(&mut destination, len)) };
        Landing { room, owner: Box::new((destination, len)) }
    }

    fn landed(&mut self, source: Rank, header: &[u8], owner: Box<dyn Any + Send>) {
        let (destination, len) = *owner.downcast().expect("`announced` made it");
        let source = source as usize;
        or_end_job(HANDLER, || match destination {
            Destination::Buffer(ref data) if len <= LONGEST_SHORT => {
                self.0.arrived(Message { source, header, data })
            }
            _ => self.0.landed(Announcement { source, header, len }, destination),
        });
    }
}

fn room_in(destination: &mut Destination, len: usize) -> *mut [u8] {
    match destination {
        Destination::Buffer(buffer) => {
            fit(buffer, len);
            buffer.as_mut_slice()
        }
        Destination::Region(region, offset) => match region.memory().span().part(*offset, len) {
            Some(room) => ptr::slice_from_raw_parts_mut(room.start(), len),
            None => end_job(|| {
                let error = Error::OutOfRegion { offset: *offset, len, size: region.key().size() };
                format!("{HANDLER} chose a destination that cannot hold its data: {error}")
            }),
        },
        Destination::Discard => &mut [],
    }
}

/// # Active messages
impl Endpoint {
    /// Has `handler` take the messages for `id` until Weft finishes. It is not collective: messages
    /// that come earlier are held for it, up to 4 MiB for all ids together.
    ///
    /// ```
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// endpoint.send(0, 1, &[], b"early")?;
    /// let (sender, heard) = std::sync::mpsc::channel();
    /// endpoint.register(1, move |it: weft::Message| sender.send(it.data.to_vec()).unwrap())?;
    /// assert_eq!(heard.recv()?, b"early");
    /// assert_eq!(endpoint.register(1, |_: weft::Message| {}), Err(weft::Error::HandlerExists(1)));
    /// # Ok(()) });
    /// ```
    pub fn register(self, id: u32, handler: impl Handler) -> Result<()> {
        let registered = self.pml.lock().register(id, Box::new(Registered(handler)));
        registered.map_err(|_| Error::HandlerExists(id))
    }

    /// Sends an active message to the handler `id` of the rank `to`, and returns when `data` may be
    /// changed. If the target could not hold it, the next [`flush`](Self::flush) says so.
    ///
    /// ```
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// const PING: u32 = 1;
    /// const PONG: u32 = 2;
    /// let pongs = endpoint.counter();
    /// let counted = pongs.clone();
    /// endpoint.register(PONG, move |_: weft::Message| counted.add(1))?;
    /// endpoint.register(PING, move |ping: weft::Message| {
    ///     endpoint.send(ping.source, PONG, &[], ping.data).unwrap();
    /// })?;
    /// endpoint.send(0, PING, &[], b"hello")?;
    /// pongs.wait(1, None)?;
    /// # Ok(()) });
    /// ```
    #[inline(always)]
    pub fn send(self, to: usize, id: u32, header: &[u8], data: &[u8]) -> Result<()> {
        let peer = self.addressee(to, header)?;
        if self.pml.try_activate(peer, id, header, data) {
            return Ok(());
        }
        self.deliver(peer, data, move |data| Remote::Active {
            handler: id,
            header: header.to_vec(),
            data,
        })
    }

    /// Like [`send`](Self::send), but returns only when the handler has had the whole message.
    ///
    /// ```
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let (sender, receiver) = std::sync::mpsc::channel();
    /// endpoint.register(1, move |it: weft::Message| sender.send(it.data.to_vec()).unwrap())?;
    /// endpoint.send_confirmed(0, 1, &[], b"hello")?;
    /// assert_eq!(receiver.try_recv()?, b"hello");
    /// # Ok(()) });
    /// ```
    pub fn send_confirmed(self, to: usize, id: u32, header: &[u8], data: &[u8]) -> Result<()> {
        // SAFETY: the operation only reads, and ends within this borrow.
        let data = unsafe { lend_bytes(data) };
        let message = Remote::Active { handler: id, header: header.to_vec(), data };
        self.complete(self.addressee(to, header)?, message, true)
    }

    #[inline(always)]
    pub(super) fn addressee(self, to: usize, header: &[u8]) -> Result<Rank> {
        if header.len() <= LONGEST_HEADER {
            self.peer(to)
        } else {
            Err(Error::HeaderTooLong(header.len()))
        }
    }
}

/// Keeps the helper thread out until it is dropped. See [`critical_section`].
///
/// ```
/// # weft::run(|weft| { let endpoint = weft.endpoint();
/// let (sender, heard) = std::sync::mpsc::channel();
/// endpoint.register(1, move |it: weft::Message| sender.send(it.data.to_vec()).unwrap())?;
/// let section: weft::CriticalSection = weft::critical_section();
/// endpoint.send(0, 1, &[], b"later")?;
/// drop(section);
/// assert_eq!(heard.recv()?, b"later");
/// # Ok(()) });
/// ```
#[must_use = "the section ends when this is dropped"]
pub struct CriticalSection {
    _held: Critical,
}

/// Waits for the helper thread to step out, and keeps it out while the result lives.
///
/// Meanwhile transfers move and handlers run only inside this process's own calls, as in `polling`
/// mode. Sections may overlap, and one may begin before Weft starts.
///
/// ```
/// let section = weft::critical_section();
/// let weft = weft::Weft::start()?;
/// weft.endpoint().register(1, |_: weft::Message| println!("all is set up by now"))?;
/// // Set up what the handler needs.
/// drop(section);
/// weft.finish()?;
/// # Ok::<(), weft::Error>(())
/// ```
pub fn critical_section() -> CriticalSection {
    CriticalSection { _held: Critical::enter() }
}
