//! Start and end: joining the job and putting the layers together, once for the whole process.

use crate::watch::{BARRIER_THREAD, Watch};
use crate::{Class, Error, Result, transports};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use weft_btl::{Job, Rank};
use weft_mca::Settings;
use weft_pml::{Directory, Module, Pml, PmlParams, ProgressMode, Setup, Status};

/// This process's part of the job. Every library in the process shares the one instance.
pub struct Runtime {
    pub pml: Arc<Pml>,
    pub rte: Arc<weft_rte::Runtime>,
    pub settings: Settings,
    pub watch: Arc<Watch>,
}

static RUNTIME: OnceLock<Runtime> = OnceLock::new();
/// How many have started Weft and not yet finished.
static USERS: Mutex<usize> = Mutex::new(0);

type Failure = Box<dyn std::error::Error>;

fn users() -> MutexGuard<'static, usize> {
    USERS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn failed(step: &str, cause: impl std::fmt::Display) -> Error {
    Error::invalid(Class::Other, format!("Weft cannot {step}: {cause}"))
}

impl Runtime {
    /// Joins the job, or counts one more user of it. Each call needs its own [`finish`](Self::finish).
    ///
    /// The first caller's `mode`, or else the parameter, sets the progress mode. Later callers can
    /// raise it.
    pub fn start(mode: Option<ProgressMode>) -> Result<&'static Self> {
        let mut users = users();
        let (runtime, mode) = match RUNTIME.get() {
            Some(_) if *users == 0 => {
                return Err(failed(
                    "start",
                    "it has finished, and a process can join its job only once",
                ));
            }
            Some(runtime) => (runtime, mode.unwrap_or(ProgressMode::Polling)),
            None => {
                let (runtime, usual) = Self::assemble().map_err(|cause| failed("start", cause))?;
                (RUNTIME.get_or_init(|| runtime), mode.unwrap_or(usual))
            }
        };
        runtime.pml.raise_mode(mode).map_err(|cause| failed("start its helper thread", cause))?;
        runtime.watch.add_user();
        *users += 1;
        Ok(runtime)
    }

    /// The runtime, if Weft has ever been started.
    #[inline]
    pub fn current() -> Option<&'static Self> {
        RUNTIME.get()
    }

    /// The progress mode in force.
    pub fn progress_mode(&self) -> ProgressMode {
        self.pml.mode()
    }

    fn assemble() -> Result<(Self, ProgressMode), Failure> {
        let settings = Settings::load()?;
        let params = PmlParams::read(&settings)?;
        Pml::prepare_process();
        let rte = Arc::new(weft_rte::Runtime::join()?);
        let (rank, size) = (rte.rank(), rte.size());
        let job = Job {
            rank,
            size,
            local_size: rte.local_size(),
            host: rte.host(),
            secret: rte.secret(),
        };
        let cores = rustix::thread::sched_getaffinity(None)?.count();
        transports::configure(&settings, &job)?;
        transports::bind(&settings, rte.local_rank())?;
        let modules = transports::open(&job, &settings)?;
        rte.publish(&Addresses::encode(&modules))?;
        let (directory, mode) =
            (Box::new(Addresses { rte: Arc::clone(&rte), latest: None }), params.progress_mode);
        let setup = Setup {
            rank,
            size,
            modules,
            directory,
            params: params.clone(),
            survives_losses: rte.keep_going(),
        };
        // A rank that is bound to one core has most likely been given it for itself.
        let is_crowded = cores > 1 && job.local_size > cores;
        let pml = Pml::new(setup, is_crowded.then(|| rte.local_rank()))?;
        let watch = Watch::start(&pml, Arc::clone(&rte), &params);
        Ok((Self { pml, rte, settings, watch }, mode))
    }

    /// Ends one user's use. The last one delivers all that was sent, and waits for every rank.
    pub fn finish(&self) -> Result<()> {
        let mut users = users();
        *users = users.checked_sub(1).ok_or_else(|| failed("finish", "it is not running"))?;
        if *users > 0 {
            return Ok(());
        }
        self.pml.wait_until(|engine| engine.is_flushed().then(|| engine.take_leave()));
        self.pml.wait_until(|engine| engine.has_left().then_some(()));
        self.watch.finish(&self.pml);
        let met = self.meet_all_ranks();
        self.pml.close();
        met.and_then(|()| Ok(self.rte.finalize()?)).map_err(|cause| failed("finish", cause))
    }

    /// Ends one user's use without waiting. The last one's stays, since Weft has not finished.
    pub fn leave(&self) {
        let mut users = users();
        *users -= usize::from(*users > 1);
    }

    /// Waits at the launcher's barrier while serving the peers that have not reached it.
    fn meet_all_ranks(&self) -> Result<(), Failure> {
        if self.rte.size() == 1 {
            return Ok(());
        }
        let request = self.pml.lock().begin_manual();
        std::thread::scope(|scope| {
            let wait = || {
                let met = self.rte.barrier();
                self.pml.visit().finish_manual(request, Status::SENT);
                met
            };
            let barrier = weft_pml::with_signals_blocked(|| {
                std::thread::Builder::new().name(BARRIER_THREAD.into()).spawn_scoped(scope, wait)
            })?;
            self.pml.wait(request)?;
            Ok(barrier.join().map_err(|_| "the wait for the other ranks panicked")??)
        })
    }

    /// Ends the whole job.
    pub fn abort(&self, code: i32, message: &str) -> ! {
        self.rte.abort(code, message)
    }
}

/// The ranks' addresses. Each publishes, for each component, its name and then its address, both
/// behind a 32-bit length.
struct Addresses {
    rte: Arc<weft_rte::Runtime>,
    /// A peer is asked about once for each module, in a row.
    latest: Option<(Rank, Vec<u8>)>,
}

impl Addresses {
    fn encode(modules: &[Module]) -> Vec<u8> {
        let mut published = Vec::new();
        for component in modules.chunk_by(|a, b| a.component == b.component) {
            for field in [component[0].component.as_bytes(), component[0].btl.address()] {
                published.extend((field.len() as u32).to_le_bytes());
                published.extend(field);
            }
        }
        published
    }

    fn next_field<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
        let len = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
        rest.split_off(..len as usize)
    }
}

impl Directory for Addresses {
    fn address(&mut self, peer: Rank, component: &str) -> Result<Option<Vec<u8>>, String> {
        let latest = match self.latest.take() {
            Some(latest) if latest.0 == peer => latest,
            _ => (
                peer,
                self.rte
                    .lookup(peer)
                    .map_err(|cause| format!("its address is unknown: {cause}"))?,
            ),
        };
        let mut rest = self.latest.insert(latest).1.as_slice();
        let mut entries = std::iter::from_fn(|| {
            Some((Self::next_field(&mut rest)?, Self::next_field(&mut rest)?))
        });
        Ok(entries
            .find(|(name, _)| *name == component.as_bytes())
            .map(|(_, address)| address.to_vec()))
    }
}
