//! The handshake, with no I/O: it proves the job and both ranks, and chooses one connection.
//!
//! ```text
//! dialer                 listener
//!   Hello   ------------>            each greeting carries a keyed hash of its step, both ranks
//!           <------------  Answer    and both ends' random numbers, so none can be used twice
//!   Confirm ------------>
//!           <------------  Choose    only if the listener has the lower rank
//! ```
//!
//! Two ranks may have several connections under way, to several addresses and in both directions.
//! The lower rank has the last word and says it on one connection only, so they always agree.

use bytemuck::{Pod, Zeroable};
use weft_btl::{Job, Proof, Rank};

/// Names the protocol and its version, and reads differently in the other byte order.
const MAGIC: u32 = u32::from_le_bytes(*b"Wft2");

pub type Nonce = [u8; 16];

/// Every message of the handshake.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Greeting {
    magic: u32,
    /// A [`Step`] or an [`Objection`].
    code: u32,
    from: Rank,
    to: Rank,
    nonce: Nonce,
    proof: Proof,
}

const _: () = assert!(size_of::<Greeting>() == 64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    Hello = 1,
    Answer,
    Confirm,
    Choose,
}

/// Why a connection is turned down. It is sent with no proof, and ends only that connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Objection {
    #[error("the program there is not Weft, or is another version of it")]
    NotWeft = 101,
    #[error("the rank there belongs to another job")]
    OtherJob,
    #[error("another rank of this job is there")]
    OtherRank,
    #[error("the rank there has closed its link to this one")]
    Settled,
    #[error("the rank there has run out of file descriptors; raise `ulimit -n`")]
    NoDescriptors,
}

impl Objection {
    const ALL: [Self; 5] =
        [Self::NotWeft, Self::OtherJob, Self::OtherRank, Self::Settled, Self::NoDescriptors];

    pub fn greeting(self) -> Greeting {
        Greeting { magic: MAGIC, code: self as u32, ..Greeting::zeroed() }
    }
}

/// What to do after a greeting that was in order.
#[derive(Debug)]
pub struct Progress {
    pub reply: Option<Greeting>,
    /// This connection is the link.
    pub is_chosen: bool,
}

/// One end of one connection.
pub struct Handshake {
    /// Unknown to a listener until a valid `Hello`.
    peer: Option<Rank>,
    ours: Nonce,
    theirs: Nonce,
    expected: Step,
}

impl Handshake {
    /// Starts the dialer's side, and gives the first thing to send.
    pub fn dial(job: &Job, peer: Rank, ours: Nonce) -> (Self, Greeting) {
        let this = Self { peer: Some(peer), expected: Step::Answer, ..Self::listen(ours) };
        let hello = this.say(job, peer, Step::Hello);
        (this, hello)
    }

    /// Starts the listener's side.
    pub fn listen(ours: Nonce) -> Self {
        Self { peer: None, ours, theirs: Nonce::default(), expected: Step::Hello }
    }

    pub fn peer(&self) -> Option<Rank> {
        self.peer
    }

    /// Whether the other end has yet to say anything valid.
    pub fn is_unanswered(&self) -> bool {
        matches!(self.expected, Step::Hello | Step::Answer)
    }

    pub fn hear(&mut self, job: &Job, greeting: &Greeting) -> Result<Progress, Objection> {
        self.check(job, greeting)?;
        let (peer, is_lower) = (greeting.from, job.rank < greeting.from);
        (self.peer, self.theirs) = (Some(peer), greeting.nonce);
        let (reply, next) = match self.expected {
            Step::Hello => (Some(Step::Answer), Some(Step::Confirm)),
            Step::Answer => (Some(Step::Confirm), (!is_lower).then_some(Step::Choose)),
            Step::Confirm => (is_lower.then_some(Step::Choose), None),
            Step::Choose => (None, None),
        };
        self.expected = next.unwrap_or(self.expected);
        Ok(Progress {
            reply: reply.map(|step| self.say(job, peer, step)),
            is_chosen: next.is_none(),
        })
    }

    fn check(&self, job: &Job, greeting: &Greeting) -> Result<(), Objection> {
        let &Greeting { magic, code, from, to, proof, .. } = greeting;
        if magic != MAGIC || code != self.expected as u32 {
            let stated = Objection::ALL.into_iter().find(|&it| magic == MAGIC && it as u32 == code);
            return Err(stated.unwrap_or(Objection::NotWeft));
        }
        let challenge = if self.expected == Step::Hello { Nonce::default() } else { self.ours };
        if !job.verify(&[greeting.statement(), &challenge], &proof) {
            return Err(Objection::OtherJob);
        }
        let is_peer = self.peer.map_or(from < job.size && from != job.rank, |peer| peer == from);
        if is_peer && to == job.rank { Ok(()) } else { Err(Objection::OtherRank) }
    }

    fn say(&self, job: &Job, to: Rank, step: Step) -> Greeting {
        let (code, from, nonce) = (step as u32, job.rank, self.ours);
        let bare = Greeting { magic: MAGIC, code, from, to, nonce, proof: Proof::default() };
        Greeting { proof: job.prove(&[bare.statement(), &self.theirs]), ..bare }
    }
}

impl Greeting {
    /// Everything but the proof.
    fn statement(&self) -> &[u8] {
        &bytemuck::bytes_of(self)[..std::mem::offset_of!(Self, proof)]
    }
}

#[cfg(test)]
mod tests;
