//! Making communicators. Each call is collective over those who may become members.

use bytemuck::{Pod, Zeroable};
use weft_btl::Rank;
use weft_pml::Request;

use crate::collective::{Team, verdict};
use crate::runtime::Runtime;
use crate::steps::Steps;
use crate::tasks::Threads;
use crate::{Class, Communicator, Context, Error, Group, Lane, Result};

/// How the leader of a group reaches the other group's, to make an intercommunicator.
#[derive(Clone, Copy)]
pub struct Bridge {
    leader: Rank,
    channel: (u64, i32),
}

impl Bridge {
    /// The other leader is the peer `leader` of `comm`. `tag` keeps simultaneous calls apart.
    pub fn new(comm: &Communicator, leader: i32, tag: i32) -> Result<Self> {
        let leader = comm.peers().member(leader)?;
        Ok(Self { leader, channel: (comm.lane(Lane::Bridge), check_tag(tag)?) })
    }
}

/// One rank's wish in a split.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Wish {
    context: u64,
    /// -1 to be left out.
    color: i64,
    key: i64,
}

impl Communicator {
    /// The same groups and topology under a new context.
    pub fn duplicate(&self) -> Result<Self> {
        let duplicate = self.unready_duplicate();
        duplicate.adopt(self.new_context()?);
        Ok(duplicate)
    }

    /// A duplicate that cannot talk to its peers until it has [adopted](Self::adopt) the context
    /// from [`start_new_context`](Self::start_new_context).
    pub fn unready_duplicate(&self) -> Self {
        let (context, group) = (Context::mint(self.world_rank()), self.group().clone());
        let remote = self.remote_group().cloned();
        let mut duplicate = Self::new(self.runtime(), context, self.rank(), group, remote);
        duplicate.topology = self.topology.clone();
        duplicate
    }

    /// Starts to agree on a context. `agreed` is called, on any thread, before the request ends.
    pub fn start_new_context(&self, agreed: impl FnOnce(Context) + Send + 'static) -> Request {
        self.spawn(Threads::Any, async move |team| agreed(new_context(team).await))
    }

    fn new_context(&self) -> Result<Context> {
        self.confer(new_context)
    }

    /// A communicator for each color, in which ranks are ordered by key and then as they are here.
    /// On an intercommunicator, a color must be chosen in both groups.
    pub fn split(&self, color: Option<u32>, key: i32) -> Result<Option<Self>> {
        let context = Context::mint(self.world_rank()).to_bits();
        let wish = Wish { context, color: color.map_or(-1, i64::from), key: key.into() };
        let [ours, theirs] = self.confer(async |team| team.hear_all(wish).await)?;
        let chosen = |wishes: &[Wish], group: &Group| {
            let mut members: Vec<_> = wishes.iter().zip(group.members()).collect();
            members.retain(|(other, _)| color.is_some() && other.color == wish.color);
            members.sort_by_key(|(other, _)| other.key);
            Group::of(members.into_iter().map(|(_, member)| member))
        };
        let remote = self.remote_group().map(|remote| chosen(&theirs, remote));
        if remote.as_ref().is_some_and(|remote| remote.size() == 0) {
            return Ok(None);
        }
        // The new communicators share no member, so they can share a context.
        let context = common_context([ours[0].context, theirs.first().unwrap_or(&ours[0]).context]);
        Ok(Self::if_member(self.runtime(), context, chosen(&ours, self.group()), remote))
    }

    /// The number of the caller's host, as a color for [`split`](Self::split).
    pub fn host(&self) -> u32 {
        self.runtime().rte.host_of(self.world_rank())
    }

    /// Whether some member is on another host than the caller.
    pub fn spans_hosts(&self) -> bool {
        let mut members = self.group().members().chain(self.peers().members());
        members.any(|member| self.runtime().rte.host_of(member) != self.host())
    }

    /// A communicator of `group`, for its members. On an intracommunicator, ranks may pass
    /// different groups if those are disjoint.
    pub fn create(&self, group: &Group) -> Result<Option<Self>> {
        self.check_subgroup(group)?;
        if self.is_inter() {
            let rank = group.rank_of(self.world_rank());
            return self.split(rank.map(|_| 0), rank.unwrap_or(0) as i32);
        }
        Ok(Self::if_member(self.runtime(), self.new_context()?, group.clone(), None))
    }

    /// Like [`create`](Self::create), but only the members call it. `tag` keeps simultaneous calls
    /// apart.
    pub fn create_among(&self, group: &Group, tag: i32) -> Result<Option<Self>> {
        self.require_intra()?;
        self.check_subgroup(group)?;
        Self::meet(self.runtime(), group, (self.lane(Lane::Subgroup), check_tag(tag)?))
    }

    /// A communicator of `group` that needs no parent. `name` keeps simultaneous calls apart.
    pub fn of_group(runtime: &'static Runtime, group: &Group, name: &[u8]) -> Result<Option<Self>> {
        Self::meet(runtime, group, Context::meeting_place(name))
    }

    fn meet(runtime: &'static Runtime, group: &Group, channel: (u64, i32)) -> Result<Option<Self>> {
        let caller = runtime.rte.rank();
        let Some(rank) = group.rank_of(caller) else { return Ok(None) };
        let steps = Steps::blocking(&runtime.pml);
        let team = Team::new(&steps, channel, caller, rank, group, None);
        let context = Steps::block_on(new_context(&team));
        verdict(&steps)?;
        Ok(Some(Self::new(runtime, context, rank, group.clone(), None)))
    }

    /// An intercommunicator between this group and another. Only `leader` needs the `bridge`; if it
    /// has none, the whole group fails.
    pub fn connect(&self, leader: usize, bridge: Option<Bridge>) -> Result<Self> {
        self.require_intra()?;
        self.group().check_rank(leader as i64)?;
        let bridge = bridge.filter(|_| self.rank() == leader);
        let (context, remote) = self.confer(async |team| {
            let mut members: Vec<Rank> = self.group().members().collect();
            introduce(team, leader, bridge, &mut members).await
        })?;
        if remote.is_empty() {
            let reason = "the group's leader could not reach the other leader; see its own error";
            return Err(Error::invalid(Class::Other, reason));
        }
        if let Some(&shared) = remote.iter().find(|&&member| self.group().contains(member)) {
            return Err(Error::Overlap(shared));
        }
        let (group, remote) = (self.group().clone(), Some(Group::of(remote)));
        Ok(Self::new(self.runtime(), context, self.rank(), group, remote))
    }

    /// Like [`connect`](Self::connect), for groups that have no communicator. The other leader is
    /// named by its number in the job.
    pub fn of_groups(
        runtime: &'static Runtime,
        (group, leader): (&Group, usize),
        remote_leader: Rank,
        name: &[u8],
    ) -> Result<Self> {
        let own = Self::of_group(runtime, group, name)?.ok_or(Error::NotMember)?;
        let channel = Context::meeting_place(name);
        own.connect(leader, Some(Bridge { leader: remote_leader, channel }))
    }

    /// One intracommunicator of both groups, with that which said `high` last.
    pub fn merge(&self, high: bool) -> Result<Self> {
        let remote = self.require_inter()?;
        let own = [u64::from(high), Context::mint(self.world_rank()).to_bits()];
        let [ours, theirs] = self.confer(async |team| team.hear_leaders(own).await)?;
        // Contexts are ordered as their minters are, which settles a tie.
        let (group, rank) = if ours < theirs {
            (self.group().union(remote), self.rank())
        } else {
            (remote.union(self.group()), remote.size() + self.rank())
        };
        Ok(Self::new(self.runtime(), common_context([ours[1], theirs[1]]), rank, group, None))
    }

    fn check_subgroup(&self, group: &Group) -> Result<()> {
        let stranger = group.members().find(|&member| !self.group().contains(member));
        stranger.map_or(Ok(()), |stranger| Err(Error::NotSubgroup(stranger)))
    }

    fn if_member(
        runtime: &'static Runtime,
        context: Context,
        group: Group,
        remote: Option<Group>,
    ) -> Option<Self> {
        let rank = group.rank_of(runtime.rte.rank())?;
        Some(Self::new(runtime, context, rank, group, remote))
    }
}

fn check_tag(tag: i32) -> Result<i32> {
    if tag < 0 {
        return Err(Error::invalid(Class::Tag, format!("the tag {tag} is negative")));
    }
    Ok(tag)
}

/// Of the contexts that two leaders minted, the one that both groups take.
fn common_context([ours, theirs]: [u64; 2]) -> Context {
    Context::from_bits(ours.min(theirs))
}

async fn new_context(team: &Team<'_>) -> Context {
    common_context(team.hear_leaders(Context::mint(team.caller()).to_bits()).await)
}

/// The leaders swap contexts and lists of members, and each tells its group what it learnt.
async fn introduce(
    team: &Team<'_>,
    leader: usize,
    bridge: Option<Bridge>,
    members: &mut [Rank],
) -> (Context, Vec<Rank>) {
    let mut heading = [0; 2];
    let mut remote = Vec::new();
    if let Some(Bridge { leader, channel }) = bridge {
        let other = Group::consecutive(leader, 1);
        let other = team.bridge_to(&other, channel);
        let context = Context::mint(team.caller()).to_bits();
        other.swap(0, &mut [context, members.len() as u64], &mut heading).await;
        remote.resize(heading[1] as usize, 0);
        other.swap(0, members, &mut remote).await;
        heading[0] = common_context([context, heading[0]]).to_bits();
    }
    team.share(leader, &mut heading).await;
    remote.resize(heading[1] as usize, 0);
    team.share(leader, &mut remote).await;
    (Context::from_bits(heading[0]), remote)
}
