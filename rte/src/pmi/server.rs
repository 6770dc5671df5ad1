//! A launcher's side of PMI-1, and its judgement of how a job ends. It does no I/O.

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::process::ExitStatus;
use std::time::Duration;

use super::failure::{Cause, Failure};
use super::report::{Flow, Stall};
use super::vigil::{Finding, Vigil};
use super::wire::{MAX_LINE, Message};
use crate::Rank;

const MAX_KEY: usize = 64;
const MAX_VALUE: usize = 1024;
/// Bounds the store at about 1 MiB a rank.
const MAX_KEYS_PER_RANK: usize = 1024;

/// What the launcher is to do.
#[derive(Debug, PartialEq)]
pub enum Action {
    /// Write this line, which ends in a newline, to the rank's socket.
    Reply(Rank, String),
    /// Tell the user. The first failure gives the job its exit status.
    Report(Failure),
    /// Every rank waits, and none ever will go on. Tell the user this, and end the job as failed.
    Deadlock(String),
    /// Tell the user this. The job goes on.
    Warn(String),
    /// End every rank. Nothing is reported after this.
    EndJob,
    /// Call [`Server::on_timer`] after this long.
    SetTimer(Duration),
}

#[derive(Clone, Copy, Default)]
struct Member {
    appnum: u32,
    in_fence: bool,
    finalized: bool,
    exited: bool,
    /// Its end is accounted for: it was reported, or it only followed another's.
    excused: bool,
    /// The first rank that lost its link to this one.
    missed_by: Option<Rank>,
}

/// Serves the ranks of one job on one host.
///
/// Start each rank with `PMI_FD` (one end of a socket pair), `PMI_RANK` and `PMI_SIZE`. Pass on its
/// lines and its exit, and after each call carry out every [`next_action`](Self::next_action).
pub struct Server {
    members: Vec<Member>,
    universe_size: u32,
    keep_going: bool,
    store: HashMap<String, String>,
    /// How many living ranks are not in the fence.
    awaited: usize,
    /// A rank that has entered the open fence.
    fence_opener: Option<Rank>,
    first_to_finalize: Option<Rank>,
    /// Ranks that exited with 0 and are not yet known to be needed.
    departed: Vec<Rank>,
    /// An abort over a lost peer, held back in the hope of learning how that peer died.
    symptom: Option<Failure>,
    ended: bool,
    vigil: Vigil,
    /// Each is told once.
    findings: Vec<Finding>,
    /// What the ranks have sent, if that was asked for.
    flows: Option<Vec<Flow>>,
    actions: VecDeque<Action>,
}

impl Server {
    /// `appnums` has an entry for each rank: the number of the program that it runs.
    /// With `keep_going`, a rank's death is reported but only an abort ends the job.
    pub fn new(
        appnums: impl IntoIterator<Item = u32>,
        universe_size: u32,
        keep_going: bool,
    ) -> Self {
        let members: Vec<_> =
            appnums.into_iter().map(|appnum| Member { appnum, ..Member::default() }).collect();
        let mapping = format!("(vector,(0,1,{}))", members.len());
        Self {
            awaited: members.len(),
            vigil: Vigil::new(members.len()),
            members,
            universe_size,
            keep_going,
            store: HashMap::from([("PMI_process_mapping".to_owned(), mapping)]),
            fence_opener: None,
            first_to_finalize: None,
            departed: Vec::new(),
            symptom: None,
            ended: false,
            findings: Vec::new(),
            flows: None,
            actions: VecDeque::new(),
        }
    }

    /// Has the ranks count their traffic, for [`flows`](Self::flows).
    pub fn collect_flows(&mut self) {
        self.flows.get_or_insert_default();
    }

    pub fn flows(&self) -> Option<&[Flow]> {
        self.flows.as_deref()
    }

    /// Sets how long all ranks must have waited before a job with free threads is suspected.
    pub fn set_patience(&mut self, seconds: u32) {
        self.vigil.patience = seconds;
    }

    /// What each rank is waiting for, in indented lines.
    pub fn describe_ranks(&self) -> String {
        self.vigil.describe()
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// Takes a line from `rank`. One of [`MAX_LINE`] bytes or more is refused.
    pub fn on_line(&mut self, rank: Rank, line: &str) {
        let served = match line.len() {
            MAX_LINE.. => Err(format!("a request is longer than {MAX_LINE} bytes")),
            _ => self.serve(rank, Message(line)),
        };
        if let Err(problem) = served {
            self.fail(rank, Cause::Garbled { problem }, true);
        }
        self.settle();
    }

    pub fn on_exit(&mut self, rank: Rank, status: ExitStatus) {
        let member = &mut self.members[rank as usize];
        if mem::replace(&mut member.exited, true) {
            return;
        }
        self.vigil.on_exit(rank, member.finalized);
        if !mem::take(&mut member.in_fence) {
            self.awaited -= 1;
        }
        if !member.excused && status.success() {
            self.departed.push(rank);
        } else if !member.excused {
            // After finalizing, the others need nothing of it and may be writing their results.
            let orderly = member.finalized && status.code().is_some();
            self.fail(rank, Cause::Died(status), !orderly && !self.keep_going);
        }
        self.settle();
    }

    /// The peer that was lost has not died, so the rank that lost it is the first failure.
    pub fn on_timer(&mut self) {
        if let Some(Failure { rank, cause }) = self.symptom.take() {
            self.fail(rank, cause, true);
        }
    }

    fn serve(&mut self, rank: Rank, request: Message) -> Result<(), String> {
        let member = &mut self.members[rank as usize];
        let reply = match request.command() {
            "init" if request.get("pmi_version") == Some("1") => {
                member.finalized = false;
                let version = "pmi_version=1 pmi_subversion=1";
                let (keep_going, traffic) = (self.keep_going, self.flows.is_some());
                format!(
                    "response_to_init rc=0 {version} weft_keep_going={keep_going} weft_traffic={traffic}"
                )
            }
            "init" => "response_to_init rc=-1 pmi_version=1 pmi_subversion=1".to_owned(),
            "get_maxes" => {
                format!("maxes rc=0 kvsname_max=256 keylen_max={MAX_KEY} vallen_max={MAX_VALUE}")
            }
            "get_appnum" => format!("appnum rc=0 appnum={}", member.appnum),
            "get_universe_size" => format!("universe_size rc=0 size={}", self.universe_size),
            "get_my_kvsname" => "my_kvsname rc=0 kvsname=weft".to_owned(),
            "put" => format!("put_result rc={}", if self.put(request) { 0 } else { -1 }),
            "get" => match request.get("key").and_then(|key| self.store.get(key)) {
                Some(value) => format!("get_result rc=0 value={value}"),
                None => "get_result rc=1 msg=no_such_key".to_owned(),
            },
            "barrier_in" => return self.enter_fence(rank),
            "finalize" => {
                member.finalized = true;
                self.first_to_finalize.get_or_insert(rank);
                "finalize_ack rc=0".to_owned()
            }
            "abort" => {
                self.abort(rank, request);
                return Ok(());
            }
            "weft_stall" => self.stall(rank, Stall::decode(request).ok_or("a damaged report")?),
            "weft_awake" => {
                self.vigil.on_wake(rank);
                return Ok(());
            }
            "weft_flow" => {
                let flow = Flow::decode(rank, request).ok_or("a damaged report")?;
                self.flows.as_mut().ok_or("a report that was not asked for")?.push(flow);
                "weft_flow_ack rc=0".to_owned()
            }
            other => return Err(format!("unknown command {:.40}", format!("{other:?}"))),
        };
        self.reply(rank, &reply);
        Ok(())
    }

    fn put(&mut self, request: Message) -> bool {
        let (Some(key), Some(value)) = (request.get("key"), request.get("value")) else {
            return false;
        };
        let has_room = self.store.len() < self.members.len() * MAX_KEYS_PER_RANK;
        let accepted = has_room && key.len() <= MAX_KEY && value.len() <= MAX_VALUE;
        if accepted {
            self.store.insert(key.to_owned(), value.to_owned());
        }
        accepted
    }

    fn stall(&mut self, rank: Rank, mut stall: Stall) -> String {
        // Its request for the barrier, or our answer, is on its way.
        stall.is_moving |= stall.is_at_barrier && !self.members[rank as usize].in_fence;
        // The job is about to end, for a reason that says more than a deadlock would.
        stall.is_moving |= self.symptom.is_some();
        let (orders, finding) = self.vigil.on_stall(rank, stall);
        if let Some(finding) = finding.filter(|it| !self.ended && !self.findings.contains(it)) {
            let report = format!("{}\n{}", finding.headline(), self.vigil.describe());
            let action = if finding == Finding::Deadlock { Action::Deadlock } else { Action::Warn };
            self.actions.push_back(action(report));
            self.findings.push(finding);
        }
        orders.encode()
    }

    fn enter_fence(&mut self, rank: Rank) -> Result<(), String> {
        let member = &mut self.members[rank as usize];
        if member.exited {
            return Ok(());
        }
        if mem::replace(&mut member.in_fence, true) {
            return Err("it entered a barrier twice".to_owned());
        }
        self.awaited -= 1;
        self.fence_opener.get_or_insert(rank);
        Ok(())
    }

    fn abort(&mut self, rank: Rank, request: Message) {
        let reason = request.text("weft_reason");
        let wants_reply = reason.is_some();
        let code = request.parse("exitcode").unwrap_or(1);
        let cause = Cause::Aborted { code, message: reason.unwrap_or_default() };
        let lost = request.parse::<usize>("weft_lost").and_then(|peer| self.members.get_mut(peer));
        match lost {
            Some(peer) => {
                peer.missed_by.get_or_insert(rank);
                self.members[rank as usize].excused = true;
                if self.symptom.is_none() {
                    self.symptom = Some(Failure { rank, cause });
                    self.actions.push_back(Action::SetTimer(Duration::from_secs(1)));
                }
            }
            None => self.fail(rank, cause, true),
        }
        if wants_reply {
            self.reply(rank, "weft_abort_ack rc=0");
        }
    }

    /// Draws the conclusions that any event may have made due.
    fn settle(&mut self) {
        for rank in mem::take(&mut self.departed) {
            match self.who_needs(rank) {
                Some(needed_by) => self.fail(rank, Cause::Deserted { needed_by }, !self.keep_going),
                None if self.members[rank as usize].finalized => {}
                None => self.departed.push(rank),
            }
        }
        if let Some(Failure { rank, cause }) = self.stranded_symptom() {
            self.fail(rank, cause, true);
        }
        if self.awaited == 0 && self.symptom.is_none() && !self.ended {
            self.release_fence();
        }
    }

    fn who_needs(&self, departed: Rank) -> Option<Rank> {
        let member = self.members[departed as usize];
        let needed_by = member.missed_by.or(self.fence_opener).or(self.first_to_finalize);
        needed_by.filter(|_| !member.finalized)
    }

    /// The held-back abort, once no rank is left whose death could explain it.
    fn stranded_symptom(&mut self) -> Option<Failure> {
        let may_explain = |member: &Member| member.missed_by.is_some() && !member.exited;
        let members = &self.members;
        self.symptom.take_if(|_| !members.iter().any(may_explain))
    }

    fn release_fence(&mut self) {
        if self.fence_opener.take().is_none() {
            return;
        }
        for rank in 0..self.members.len() {
            if mem::take(&mut self.members[rank].in_fence) {
                self.awaited += 1;
                self.vigil.on_wake(rank as Rank);
                self.reply(rank as Rank, "barrier_out rc=0");
            }
        }
    }

    fn fail(&mut self, rank: Rank, cause: Cause, ends_job: bool) {
        self.members[rank as usize].excused = true;
        if self.ended {
            return;
        }
        self.actions.push_back(Action::Report(Failure { rank, cause }));
        if ends_job || self.symptom.is_some() {
            self.ended = true;
            self.actions.push_back(Action::EndJob);
        }
    }

    fn reply(&mut self, rank: Rank, words: &str) {
        self.actions.push_back(Action::Reply(rank, format!("cmd={words}\n")));
    }
}
