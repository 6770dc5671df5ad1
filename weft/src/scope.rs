//! Non-blocking transfers that borrow. The scope ends every one before the borrows do, so nothing
//! depends on what becomes of their handles.

use crate::address::succeeded;
use crate::lifecycle::{end_job, panic_text};
use crate::plain::{Element, lend};
use crate::{Communicator, Error, Plain, Result, Source, Status, Tag, TagFilter};
use slab::Slab;
use std::cell::RefCell;
use std::fmt::Display;
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};
use std::ptr;
use std::time::Duration;
use weft_pml::{Engine, Outcome, Request, SendMode};

/// How long a scope that has failed waits for peers to let go of its memory.
const GRACE: Duration = Duration::from_secs(3);

/// Starts transfers that borrow. See [`Communicator::scope`].
///
/// ```
/// # weft::run(|weft| { let world = weft.world();
/// fn announce<'s>(scope: &'s weft::Scope<'s, '_>, ranks: usize, news: &'s [u8]) -> weft::Result<()> {
///     (0..ranks).try_for_each(|rank| scope.send(rank, 0, news).map(drop))
/// }
/// world.scope(|scope| announce(scope, world.size(), b"done"))?;
/// assert_eq!(world.receive_vec::<u8>(0, 0)?.0, b"done");
/// # Ok(()) });
/// ```
pub struct Scope<'scope, 'env: 'scope> {
    communicator: &'env Communicator,
    unfinished: RefCell<Slab<(Request, Element)>>,
    invariant: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// A send in a [`Scope`]. If it is dropped, the scope waits for it.
///
/// ```
/// # weft::run(|weft| { let world = weft.world();
/// world.scope(|scope| {
///     let sends = [scope.send(0, 1, b"one")?, scope.send(0, 2, b"two")?];
///     sends.into_iter().try_for_each(weft::Sending::wait)
/// })?;
/// assert_eq!(world.receive_vec::<u8>(0, 2)?.0, b"two");
/// # Ok(()) });
/// ```
pub struct Sending<'scope>(Transfer<'scope>);

/// A receive in a [`Scope`]. If it is dropped, the scope waits for it.
///
/// ```
/// # weft::run(|weft| { let world = weft.world();
/// let mut room = [0u8; 4];
/// world.scope(|scope| {
///     drop(scope.receive(0, 0, &mut room)?);
///     world.send(0, 0, b"late")
/// })?;
/// assert_eq!(&room, b"late");
/// # Ok(()) });
/// ```
pub struct Receiving<'scope, T> {
    transfer: Transfer<'scope>,
    room: *mut [T],
    borrow: PhantomData<&'scope mut [T]>,
}

struct Transfer<'scope> {
    communicator: &'scope Communicator,
    unfinished: &'scope RefCell<Slab<(Request, Element)>>,
    key: usize,
}

impl Communicator {
    /// Runs `body`, which may start transfers that borrow, and waits for all of them.
    ///
    /// If `body` fails or panics, they are cancelled instead. The job ends if a peer still has not
    /// let go of one three seconds later.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let (outgoing, mut incoming) = (vec![1.0; 1 << 20], vec![0.0; 1 << 20]);
    /// world.scope(|scope| {
    ///     scope.send(0, 0, &outgoing)?;
    ///     scope.receive(0, 0, &mut incoming)?;
    ///     // Compute here, while the data moves.
    ///     Ok::<_, weft::Error>(())
    /// })?;
    /// assert_eq!(incoming, outgoing);
    /// # Ok(()) });
    /// ```
    ///
    /// A buffer cannot be touched while the scope may be using it, even if its handle is forgotten:
    ///
    /// ```compile_fail,E0503
    /// # fn wrong(world: weft::Communicator) -> weft::Result<u8> {
    /// let mut room = [0u8];
    /// world.scope(|scope| {
    ///     std::mem::forget(scope.receive(0, 0, &mut room)?);
    ///     Ok(room[0])
    /// })
    /// # }
    /// ```
    ///
    /// It must outlive the scope:
    ///
    /// ```compile_fail,E0597
    /// # fn wrong(world: weft::Communicator) -> weft::Result<()> {
    /// world.scope(|scope| {
    ///     let data = vec![0u8; 100];
    ///     scope.send(0, 0, &data)?;
    ///     Ok(())
    /// })
    /// # }
    /// ```
    pub fn scope<'env, T, E: From<Error> + Display>(
        &'env self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<T, E>,
    ) -> Result<T, E> {
        let scope =
            Scope { communicator: self, unfinished: RefCell::default(), invariant: PhantomData };
        match panic::catch_unwind(AssertUnwindSafe(|| body(&scope))) {
            Ok(Ok(value)) => match scope.finish() {
                Ok(()) => Ok(value),
                Err(error) => Err(error.into()),
            },
            Ok(Err(error)) => {
                scope.abandon(&error);
                Err(error)
            }
            Err(panic) => {
                scope.abandon(&panic_text(&*panic));
                panic::resume_unwind(panic)
            }
        }
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Starts to send `data`.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let long = vec![7u8; 1 << 20];
    /// world.scope(|scope| {
    ///     scope.send(0, 0, &long)?;
    ///     assert_eq!(world.receive_vec::<u8>(0, 0)?.0, long);
    ///     Ok::<_, weft::Error>(())
    /// })?;
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn send<T: Plain>(
        &'scope self,
        to: usize,
        tag: Tag,
        data: &'scope [T],
    ) -> Result<Sending<'scope>> {
        let to = self.communicator.destination(to, tag)?;
        // SAFETY: the send only reads, and the scope ends it within this borrow.
        let data = unsafe { lend(data) };
        let request = self.communicator.pml.isend(to.peer, to.envelope, data, SendMode::Standard);
        Ok(Sending(self.track(request, Element::of::<u8>())))
    }

    /// Starts to receive into the beginning of `room`.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let mut room = [0u8; 4];
    /// world.scope(|scope| {
    ///     scope.receive(weft::Any, 0, &mut room)?;
    ///     world.send(0, 0, &[1u8, 2])
    /// })?;
    /// assert_eq!(room, [1, 2, 0, 0]);
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn receive<T: Plain>(
        &'scope self,
        from: impl Source,
        tag: impl TagFilter,
        room: &'scope mut [T],
    ) -> Result<Receiving<'scope, T>> {
        let (pattern, room) = (self.communicator.pattern(from, tag)?, ptr::from_mut(room));
        // SAFETY: the scope ends the receive within this borrow, which only `wait` hands back.
        let request = self.communicator.pml.irecv(pattern, unsafe { lend(room) });
        let transfer = self.track(request, Element::of::<T>());
        Ok(Receiving { transfer, room, borrow: PhantomData })
    }

    #[inline]
    fn track(&'scope self, request: Request, element: Element) -> Transfer<'scope> {
        let Self { communicator, unfinished, .. } = self;
        Transfer {
            communicator,
            unfinished,
            key: unfinished.borrow_mut().insert((request, element)),
        }
    }

    /// Waits for every transfer. After one has failed the rest are cancelled, since they may depend
    /// on what it was to bring about.
    fn finish(&self) -> Result<()> {
        let keys = self.unfinished.borrow().capacity();
        for key in (0..keys).filter(|&key| self.unfinished.borrow().contains(key)) {
            let Self { communicator, unfinished, .. } = self;
            Transfer { communicator, unfinished, key }
                .wait()
                .inspect_err(|why| self.abandon(why))?;
        }
        Ok(())
    }

    #[cold]
    fn abandon(&self, cause: &dyn Display) {
        let pml = self.communicator.pml;
        let mut left: Vec<_> = self.unfinished.take().drain().map(|(request, _)| request).collect();
        left.iter().for_each(|&request| pml.lock().cancel(request));
        let all_ended = |engine: &mut Engine| {
            left.retain(|&request| engine.take(request) == Ok(None));
            left.is_empty().then_some(())
        };
        if pml.wait_within(Some(GRACE), all_ended).is_none() {
            end_job(|| format!("{cause} (a peer kept a transfer from being cancelled)"));
        }
    }
}

impl Transfer<'_> {
    fn request(&self) -> Request {
        self.unfinished.borrow()[self.key].0
    }

    fn has_ended(&self, engine: &Engine) -> bool {
        engine.peek(self.request()) != Ok(None)
    }

    fn is_done(&self) -> bool {
        self.communicator.pml.test(|engine| self.has_ended(engine))
    }

    #[inline]
    fn end(self) -> (weft_pml::Status, Element) {
        let (request, element) = self.unfinished.borrow_mut().remove(self.key);
        (self.communicator.pml.wait(request).expect("the request is this handle's own"), element)
    }

    #[inline]
    fn wait(self) -> Result<Status> {
        let (status, element) = self.end();
        Status::of(status, element)
    }
}

impl Sending<'_> {
    /// Drives progress, and answers whether [`wait`](Self::wait) would return at once.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let long = vec![7u8; 1 << 20];
    /// world.scope(|scope| {
    ///     let sending = scope.send(0, 0, &long)?;
    ///     assert!(!sending.is_done(), "a long message waits for its receive");
    ///     world.receive_vec::<u8>(0, 0).map(drop)
    /// })?;
    /// # Ok(()) });
    /// ```
    pub fn is_done(&self) -> bool {
        self.0.is_done()
    }

    /// Waits until the data is no longer needed.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// world.scope(|scope| {
    ///     let sending = scope.send(0, 0, &[1.5])?;
    ///     assert_eq!(world.receive_one::<f64>(0, 0)?.0, 1.5);
    ///     sending.wait()
    /// })?;
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn wait(self) -> Result<()> {
        succeeded(self.0.end().0).map(drop)
    }
}

impl<'scope, T> Receiving<'scope, T> {
    /// Drives progress, and answers whether [`wait`](Self::wait) would return at once.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let mut room = [0u8; 4];
    /// world.scope(|scope| {
    ///     let receiving = scope.receive(0, 0, &mut room)?;
    ///     assert!(!receiving.is_done());
    ///     world.send(0, 0, b"here")?;
    ///     while !receiving.is_done() {
    ///         // Compute.
    ///     }
    ///     Ok::<_, weft::Error>(())
    /// })?;
    /// # Ok(()) });
    /// ```
    pub fn is_done(&self) -> bool {
        self.transfer.is_done()
    }

    /// Waits for the message, and hands back the part of the buffer that it filled.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let mut room = [0u8; 4];
    /// world.scope(|scope| {
    ///     let receiving = scope.receive(0, 0, &mut room)?;
    ///     world.send(0, 0, b"hi")?;
    ///     assert_eq!(receiving.wait()?.0, b"hi");
    ///     Ok::<_, weft::Error>(())
    /// })?;
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn wait(self) -> Result<(&'scope mut [T], Status)> {
        let status = self.transfer.wait()?;
        // SAFETY: the receive has ended, and this handle, now gone, had the only borrow.
        Ok((&mut unsafe { &mut *self.room }[..status.len], status))
    }

    /// Waits for the first of `receives` to end and takes it out, unless there are none.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let (mut first, mut second) = ([0u8], [0u8]);
    /// world.scope(|scope| {
    ///     let mut both = vec![scope.receive(0, 1, &mut first)?, scope.receive(0, 2, &mut second)?];
    ///     world.send(0, 2, &[9u8])?;
    ///     let (data, status) = weft::Receiving::first_of(&mut both).unwrap().wait()?;
    ///     assert_eq!((data[0], status.tag), (9, 2));
    ///     assert!(both.remove(0).cancel().is_none());
    ///     Ok::<_, weft::Error>(())
    /// })?;
    /// # Ok(()) });
    /// ```
    pub fn first_of(receives: &mut Vec<Self>) -> Option<Self> {
        let place = receives.first()?.transfer.communicator.pml.wait_until(|engine| {
            receives.iter().position(|receive| receive.transfer.has_ended(engine))
        });
        Some(receives.remove(place))
    }

    /// Withdraws the receive. If a message has matched it, it goes on and is handed back.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let mut room = [0u8; 4];
    /// world.scope(|scope| {
    ///     assert!(scope.receive(0, 0, &mut room)?.cancel().is_none());
    ///     world.send(0, 0, b"kept")
    /// })?;
    /// assert_eq!(world.receive_vec::<u8>(0, 0)?.0, b"kept");
    /// # Ok(()) });
    /// ```
    pub fn cancel(self) -> Option<Self> {
        let (request, mut engine) =
            (self.transfer.request(), self.transfer.communicator.pml.lock());
        engine.cancel(request);
        if engine.peek(request).ok().flatten().map(|it| it.outcome) != Some(Outcome::Cancelled) {
            return Some(self);
        }
        drop(engine);
        self.transfer.end();
        None
    }
}
