//! Keeps `weft run` informed of long waits, so that it can tell when the job is stuck and say why.

mod caller;
mod words;

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use weft_pml::{Delivery, Doze, Observer, Pending, Pml, PmlParams};
use weft_rte::pmi::{Flow, Stall};

use crate::{Context, Lane};
pub(crate) use caller::BARRIER_THREAD;

/// How many pending operations of each kind are searched for one worth showing.
const BACKLOG: usize = 10_000;

pub struct Watch {
    rte: Arc<weft_rte::Runtime>,
    /// How many of Weft's users may call from one thread while another is inside a call.
    free_users: AtomicIsize,
    is_at_barrier: AtomicBool,
    names: Mutex<words::Names>,
    quiet: Mutex<Quiet>,
    budget: Mutex<usize>,
}

/// What is known of a time in which nothing has happened.
#[derive(Default)]
struct Quiet {
    events: u32,
    since: Option<Instant>,
    /// By the id of each sleeping thread.
    waits: BTreeMap<i32, Wait>,
    description: Option<String>,
    round: u32,
}

struct Wait {
    call: Option<String>,
    awaited: Option<Pending>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Watch {
    pub(crate) fn start(pml: &Pml, rte: Arc<weft_rte::Runtime>, params: &PmlParams) -> Arc<Self> {
        if params.synchronous_sends {
            pml.lock()
                .make_synchronous(|context| Context::split(context).1 == Lane::PointToPoint as u64);
        }
        if rte.wants_traffic() {
            pml.lock().count_traffic();
        }
        let watch = Arc::new(Self {
            rte,
            free_users: 0.into(),
            is_at_barrier: false.into(),
            names: Mutex::default(),
            quiet: Mutex::default(),
            budget: Mutex::new(params.unexpected_budget.bytes()),
        });
        if watch.rte.is_watched() {
            pml.set_observer(watch.clone());
        }
        watch
    }

    pub(crate) fn add_user(&self) {
        self.free_users.fetch_add(1, SeqCst);
    }

    /// One user promises never to call while another of its threads is inside a call. If all do,
    /// a rank is blocked when any thread is, whatever the others are doing.
    pub fn promise_one_call_at_a_time(&self) {
        self.free_users.fetch_sub(1, SeqCst);
    }

    /// Gives a communicator the name under which reports show it. An empty one is forgotten.
    pub(crate) fn name(&self, context: Context, name: &str) {
        match name {
            "" => lock(&self.names).remove(&context.to_bits()),
            _ => lock(&self.names).insert(context.to_bits(), name.to_owned()),
        };
    }

    /// Tells the launcher what this rank has sent, if it asked. Every later wait is its barrier.
    pub(crate) fn finish(&self, pml: &Pml) {
        self.is_at_barrier.store(true, SeqCst);
        let all_traffic = pml.lock().traffic();
        for mut traffic in all_traffic {
            let protocol = match traffic.delivery {
                Delivery::Eager => "eager",
                Delivery::Get => "get",
                Delivery::Put => "put",
                Delivery::Fragments => "fragments",
            };
            traffic.transports.sort_unstable();
            self.rte.report_flow(&Flow {
                from: self.rte.rank(),
                to: traffic.peer,
                transport: traffic.transports.join("+"),
                protocol: protocol.to_owned(),
                messages: traffic.messages,
                bytes: traffic.bytes,
            });
        }
    }

    /// The report on this rank, unless something has happened since the watcher fell asleep.
    fn stall(&self, pml: &Pml, quiet: &mut Quiet) -> Option<Stall> {
        // Threads are looked at first: what one did before it ended then shows in the events.
        let has_free_threads = self.free_users.load(SeqCst) > 0
            && caller::has_other_threads(|thread| quiet.waits.contains_key(&thread));
        let state = pml.lock().standstill();
        if state.events != quiet.events {
            return None;
        }
        let description = quiet.description.get_or_insert_with(|| {
            let backlog = pml.lock().backlog(BACKLOG);
            words::describe(quiet.waits.values(), &backlog, &lock(&self.names))
        });
        Some(Stall {
            serial: state.events,
            sent: state.sent,
            received: state.received,
            is_moving: state.is_moving,
            has_free_threads,
            is_short_of_budget: state.is_short_of_budget && self.budget_rise().is_some(),
            is_at_barrier: self.is_at_barrier.load(SeqCst),
            description: description.clone(),
            seconds: quiet.since.get_or_insert_with(Instant::now).elapsed().as_secs() as u32,
            round: quiet.round,
        })
    }

    /// A sender that never stops must not take the host down, so its ranks share half its memory.
    fn budget_rise(&self) -> Option<usize> {
        let host = rustix::system::sysinfo();
        let most =
            host.totalram as usize * host.mem_unit as usize / 2 / self.rte.local_size() as usize;
        let budget = *lock(&self.budget);
        Some(budget.saturating_mul(3).max(64 << 20).min(most.saturating_sub(budget)))
            .filter(|&rise| rise > 0)
    }

    fn raise_budget(&self, pml: &Pml) {
        let Some(rise) = self.budget_rise() else { return };
        *lock(&self.budget) += rise;
        let mut engine = pml.lock();
        engine.raise_budget(rise);
        engine.stir();
    }
}

impl Observer for Watch {
    fn dozing(&self, pml: &Pml, doze: Doze) {
        let mut quiet = lock(&self.quiet);
        if doze.events != quiet.events {
            if doze.events != pml.lock().standstill().events {
                return;
            }
            *quiet = Quiet { events: doze.events, ..Quiet::default() };
        }
        let thread = rustix::thread::gettid().as_raw_pid();
        if let Entry::Vacant(place) = quiet.waits.entry(thread) {
            place.insert(Wait { call: caller::mpi_call(), awaited: doze.awaited });
            quiet.description = None;
        }
        if doze.is_watcher
            && let Some(stall) = self.stall(pml, &mut quiet)
            && let Some(orders) = self.rte.report_stall(&stall)
        {
            quiet.round = orders.round;
            if orders.raise_budget {
                self.raise_budget(pml);
            }
        }
    }

    fn woke(&self) {
        self.rte.report_awake();
    }
}
