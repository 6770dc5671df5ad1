//! What travels on a link: frames, each a fixed prefix and perhaps a payload.

use super::Fault;
use crate::params::LONGEST_FRAGMENT;
use bytemuck::{Pod, Zeroable};
use weft_btl::{Access, Header, Key, LINE, Regions, Span};

/// Part of a registration. Its key is checked afresh each time that memory is touched, so one that
/// is revoked in mid-transfer is safe too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub key: Key,
    pub offset: usize,
    pub len: usize,
}

impl Extent {
    pub fn span(&self, regions: &Regions, needed: Access) -> Result<Span, Fault> {
        regions.find(self.key, self.offset, self.len, needed).map_err(|_| Fault::BadKey)
    }

    /// Drops up to `len` bytes from the front, and says how many.
    pub fn advance(&mut self, len: usize) -> usize {
        let taken = len.min(self.len);
        (self.offset, self.len) = (self.offset + taken, self.len - taken);
        taken
    }
}

/// The start of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    /// A payload of `len` bytes follows, after a `gap` that is shorter than a [`LINE`].
    Fragment { header: Header, len: usize, gap: usize },
    /// The bytes for this extent of the receiver's memory follow.
    Put(Extent),
    /// Asks for this extent of the receiver's memory. Answers come in the order of asking.
    Get(Extent),
    /// The bytes for the oldest unanswered `Get` follow.
    Data,
    /// The oldest unanswered `Get` had a bad key.
    Denied,
}

/// A frame as it is on the wire. Fields that a kind does not need are zero.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Prefix {
    kind: u32,
    len: u32,
    offset: u64,
    /// A header or a key.
    words: [u64; 3],
}

pub const PREFIX: usize = size_of::<Prefix>();
const _: () = assert!(PREFIX == 40);

const FRAGMENT: u32 = 1;
const PUT: u32 = 2;
const GET: u32 = 3;
const DATA: u32 = 4;
const DENIED: u32 = 5;

impl Frame {
    #[inline]
    pub fn encode(self) -> [u8; PREFIX] {
        let (kind, len, offset, words) = match self {
            Self::Fragment { header, len, gap } => (FRAGMENT, len, gap, header.0),
            Self::Put(Extent { key, offset, len }) => (PUT, len, offset, key.0),
            Self::Get(Extent { key, offset, len }) => (GET, len, offset, key.0),
            Self::Data => (DATA, 0, 0, [0; 3]),
            Self::Denied => (DENIED, 0, 0, [0; 3]),
        };
        bytemuck::cast(Prefix { kind, len: len as u32, offset: offset as u64, words })
    }

    #[inline]
    pub fn decode(bytes: &[u8; PREFIX]) -> Result<Self, Fault> {
        let Prefix { kind, len, offset, words } = bytemuck::pod_read_unaligned(bytes);
        let (len, offset) = (len as usize, offset as usize);
        match kind {
            FRAGMENT if len <= LONGEST_FRAGMENT && offset < LINE => {
                Ok(Self::Fragment { header: Header(words), len, gap: offset })
            }
            PUT => Ok(Self::Put(Extent { key: Key(words), offset, len })),
            GET => Ok(Self::Get(Extent { key: Key(words), offset, len })),
            DATA => Ok(Self::Data),
            DENIED => Ok(Self::Denied),
            _ => Err(Fault::Malformed),
        }
    }
}
